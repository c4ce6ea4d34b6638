# The package is laid out in the build tree: links to its sources, beside the extension module.

# It must be the pybind11 that PyTorch was built with, so PyTorch's own folders are searched first.
find_path(PYBIND11_INCLUDE_DIR pybind11/pybind11.h PATH_SUFFIXES include REQUIRED)
find_library(TORCH_PYTHON_LIBRARY torch_python PATH_SUFFIXES lib REQUIRED)
file(REAL_PATH "${TORCH_PYTHON_LIBRARY}" TORCH_PYTHON_LIBRARY)

set(package "${PROJECT_BINARY_DIR}/lib/python/rankcheck")
file(MAKE_DIRECTORY "${package}")
file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/rankcheck"
  rankcheck/*.py rankcheck/*.pyi rankcheck/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/rankcheck/${module}" "${package}/${module}" SYMBOLIC)
endforeach()

file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/pytest_rankcheck.py"
  "${package}/../pytest_rankcheck.py" SYMBOLIC)
file(CONFIGURE OUTPUT "${package}/torch_version.txt" CONTENT "${TORCH_VERSION}\n")

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
Python_add_library(_native MODULE WITH_SOABI ${sources})
set_target_properties(_native PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${package}" CXX_VISIBILITY_PRESET hidden)
add_library(rankcheck_pybind INTERFACE)
target_include_directories(rankcheck_pybind SYSTEM INTERFACE "${PYBIND11_INCLUDE_DIR}")
# The options come first, since PyTorch's folders hold another version of fmt.
target_link_libraries(_native PRIVATE
  rankcheck_options rankcheck rankcheck_pybind "${TORCH_PYTHON_LIBRARY}")
rankcheck_merge_folders(_native)

target_compile_definitions(program PRIVATE RANKCHECK_PYTHON="${Python_EXECUTABLE}")

if(SKBUILD)
  set(site .)
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
else()
  set(site lib/python)
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/../..")
endif()
list(TRANSFORM modules PREPEND rankcheck/)
install(FILES ${modules} "${package}/torch_version.txt" DESTINATION ${site}/rankcheck)
install(FILES pytest_rankcheck.py DESTINATION ${site})
install(TARGETS _native DESTINATION ${site}/rankcheck)
add_dependencies(_native rankcheck ${plugins})
