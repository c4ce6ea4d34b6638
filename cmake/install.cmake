# What `cmake --install` and a wheel hold. Both keep the plugins beside the engine.

if(SKBUILD)
  # The package imports PyTorch first, so only these libraries need a search path.
  set(library_folder rankcheck/lib)
  install(IMPORTED_RUNTIME_ARTIFACTS fmt::fmt rapidcheck pugixml::shared DESTINATION ${library_folder})
  install(TARGETS rankcheck DESTINATION ${library_folder})
  if(RANKCHECK_FETCH_LIBRARIES)
    install(DIRECTORY "${third_party}/licenses" DESTINATION ${library_folder})
    # pugixml's package has the text of its licence only at the end of its headers.
    install(FILES "${third_party}/include/pugiconfig.hpp"
      DESTINATION ${library_folder}/licenses/pugixml)
  endif()
else()
  set(library_folder lib)
  install(TARGETS program DESTINATION bin)
  install(TARGETS rankcheck rankcheck_torch EXPORT rankcheck DESTINATION lib)
  install(DIRECTORY harness/include/ DESTINATION include)
  install(EXPORT rankcheck NAMESPACE rankcheck:: FILE rankcheckTargets.cmake
    DESTINATION lib/cmake/rankcheck)
  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(rankcheckConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES cmake/rankcheckConfig.cmake "${PROJECT_BINARY_DIR}/rankcheckConfigVersion.cmake"
    DESTINATION lib/cmake/rankcheck)
endif()

install(TARGETS ${plugins} DESTINATION ${library_folder})
