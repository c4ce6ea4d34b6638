# The package is laid out in the build tree: links to its sources, beside the extension module.

find_package(pybind11 REQUIRED)
find_library(TORCH_PYTHON_LIBRARY torch_python PATH_SUFFIXES lib REQUIRED)
file(REAL_PATH "${TORCH_PYTHON_LIBRARY}" TORCH_PYTHON_LIBRARY)

set(package "${CMAKE_CURRENT_BINARY_DIR}/rankcheck")
file(MAKE_DIRECTORY "${package}")
file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/rankcheck"
  rankcheck/*.py rankcheck/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/rankcheck/${module}" "${package}/${module}" SYMBOLIC)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
Python_add_library(_native MODULE WITH_SOABI ${sources})
set_target_properties(_native PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${package}" CXX_VISIBILITY_PRESET hidden)
target_link_libraries(_native PRIVATE
  rankcheck rankcheck_options pybind11::headers "${TORCH_PYTHON_LIBRARY}")
target_precompile_headers(_native PRIVATE
  <ATen/ATen.h> <torch/csrc/distributed/c10d/ProcessGroup.hpp> <torch/csrc/utils/pybind.h>)

target_compile_definitions(program PRIVATE
  RANKCHECK_PYTHON="${Python_EXECUTABLE}" RANKCHECK_PYTHON_PATH="${CMAKE_CURRENT_BINARY_DIR}")
