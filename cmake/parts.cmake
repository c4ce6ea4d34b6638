# rankcheck_part(<name> PLAIN|TENSORS <glob>...) makes an object library that shares one of the
# two precompiled headers.

add_library(rankcheck_options INTERFACE)
target_include_directories(rankcheck_options INTERFACE
  "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/harness/include")
target_compile_options(rankcheck_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
target_compile_definitions(rankcheck_options INTERFACE RANKCHECK_VERSION="${PROJECT_VERSION}")
target_link_libraries(rankcheck_options INTERFACE
  fmt::fmt nlohmann_json::nlohmann_json rapidcheck)

file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/empty.cpp" CONTENT "")
add_library(PLAIN_header OBJECT "${PROJECT_BINARY_DIR}/empty.cpp")
target_link_libraries(PLAIN_header PUBLIC rankcheck_options)
target_precompile_headers(PLAIN_header PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <memory> <optional> <set> <variant>
  <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)

add_library(TENSORS_header OBJECT "${PROJECT_BINARY_DIR}/empty.cpp")
target_link_libraries(TENSORS_header PUBLIC rankcheck_options rankcheck_torch)
target_precompile_headers(TENSORS_header PRIVATE
  <ATen/ATen.h> <torch/csrc/autograd/custom_function.h>
  <torch/csrc/distributed/c10d/ProcessGroup.hpp> <fmt/format.h> <fmt/ranges.h>
  <nlohmann/json.hpp>)

function(rankcheck_part name kind)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE rankcheck_options)
  if(kind STREQUAL "TENSORS")
    target_link_libraries(${name} PRIVATE rankcheck_torch)
  endif()
  target_precompile_headers(${name} REUSE_FROM ${kind}_header)
endfunction()

# Compiles each folder of these parts as one unit, which halves a cold build: most of a file's time
# goes to the same templates. Private names must then differ within a folder.
function(rankcheck_merge_folders)
  set_target_properties(${ARGN} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
  foreach(part IN LISTS ARGN)
    get_target_property(sources ${part} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
    endforeach()
  endforeach()
endfunction()

# Lets a part include "<name of the file>.inc", which holds the file's text as a string literal.
function(rankcheck_embed part file)
  file(READ "${file}" text)
  cmake_path(GET file FILENAME name)
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/embedded/${name}.inc"
    CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  target_include_directories(${part} PRIVATE "${PROJECT_BINARY_DIR}/embedded")
endfunction()
