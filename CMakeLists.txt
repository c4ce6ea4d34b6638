cmake_minimum_required(VERSION 3.25)
project(rankcheck VERSION 0.1.0 LANGUAGES CXX)

option(RANKCHECK_PYTHON_SUBJECTS "Build the extension module that runs Python subjects" ON)
option(RANKCHECK_TESTS "Define the tests, the benchmarks and the fuzz targets" OFF)
option(RANKCHECK_FETCH_LIBRARIES "Take the small C++ libraries from conda-forge" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_INSTALL_RPATH "$ORIGIN" "$ORIGIN/../lib")
if(NOT SKBUILD)
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

include(cmake/dependencies.cmake)
include(cmake/parts.cmake)

# Code that needs no tensors is compiled without LibTorch's headers, which keeps it so. The parts
# are cut so that the sanitizers' targets can link the lower ones alone.
rankcheck_part(basics PLAIN harness/base/*.cpp harness/case/*.cpp harness/plan/*.cpp
  harness/store/*.cpp harness/contract/*.cpp harness/record/*.cpp harness/report/words/*.cpp)
rankcheck_part(engine PLAIN harness/oracle/*.cpp harness/search/*.cpp harness/runner/*.cpp
  harness/places/*.cpp harness/mutation/*.cpp fuzz/*.cpp)
rankcheck_part(reports PLAIN harness/report/*.cpp)
target_link_libraries(reports PRIVATE pantor::inja pugixml::pugixml)
rankcheck_embed(reports harness/report/report.html)
rankcheck_part(properties PLAIN properties/*.cpp properties/causes/*.cpp)
rankcheck_part(simulator TENSORS harness/tensors/*.cpp harness/calls/*.cpp harness/simulator/*.cpp)
rankcheck_part(world TENSORS harness/taps/*.cpp harness/rank/*.cpp harness/world/*.cpp
  harness/sites/*.cpp harness/cluster/*.cpp harness/mutation/inject/*.cpp
  harness/places/probes/*.cpp fuzz/trace/*.cpp)
rankcheck_part(families TENSORS reference/*.cpp distributed/*.cpp distributed/faulty/*.cpp)
target_compile_options(families PRIVATE -fsanitize-coverage=trace-pc)
rankcheck_part(commands PLAIN cli/*.cpp)
target_link_libraries(commands PRIVATE CLI11::CLI11 indicators::indicators
  tomlplusplus::tomlplusplus)
rankcheck_merge_folders(basics engine reports properties simulator world families commands)

add_library(rankcheck SHARED)
add_library(rankcheck::rankcheck ALIAS rankcheck)
target_include_directories(rankcheck PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/harness/include>" "$<INSTALL_INTERFACE:include>")
target_compile_features(rankcheck PUBLIC cxx_std_20)
target_link_libraries(rankcheck
  PUBLIC rankcheck_torch
  PRIVATE basics engine reports properties simulator world families commands rankcheck_options ${CMAKE_DL_LIBS})

if(TARGET rankcheck_nccl)
  target_sources(rankcheck PRIVATE harness/cluster/nccl/nccl.cpp)
  target_link_libraries(rankcheck PRIVATE rankcheck_nccl)
endif()

# Optional libraries that the engine loads on demand. Loading MPI takes longer than a short check.
set(plugins "")
if(MPI_CXX_FOUND)
  rankcheck_part(mpi_backend TENSORS harness/cluster/mpi/*.cpp)
  # Not a linked target, whose flags would differ from those of the precompiled header.
  target_include_directories(mpi_backend SYSTEM PRIVATE ${MPI_CXX_INCLUDE_DIRS})
  target_compile_definitions(mpi_backend PRIVATE
    OMPI_SKIP_MPICXX RANKCHECK_MPIRUN="${MPIEXEC_EXECUTABLE}")
  add_library(rankcheck_mpi MODULE)
  target_link_libraries(rankcheck_mpi PRIVATE mpi_backend rankcheck ${MPI_CXX_LIBRARIES})
  list(APPEND plugins rankcheck_mpi)
endif()
find_package(cpptrace QUIET)
if(cpptrace_FOUND AND NOT SKBUILD)
  add_library(rankcheck_lines MODULE harness/sites/lines/lines.cpp)
  target_include_directories(rankcheck_lines PRIVATE . harness/include)
  target_link_libraries(rankcheck_lines PRIVATE cpptrace::cpptrace)
  target_compile_options(families PRIVATE "$<$<CXX_COMPILER_ID:Clang>:-gline-tables-only>")
  list(APPEND plugins rankcheck_lines)
endif()
if(LIBFUZZER_LIBRARY)
  add_library(rankcheck_libfuzzer MODULE fuzz/libfuzzer/driver.cpp)
  target_include_directories(rankcheck_libfuzzer PRIVATE .)
  target_link_libraries(rankcheck_libfuzzer PRIVATE "${LIBFUZZER_LIBRARY}" Threads::Threads)
  target_link_options(rankcheck_libfuzzer PRIVATE -Wl,--exclude-libs,ALL)
  list(APPEND plugins rankcheck_libfuzzer)
endif()

add_executable(program cli/program/main.cpp)
set_target_properties(program PROPERTIES OUTPUT_NAME rankcheck)
target_link_libraries(program PRIVATE rankcheck rankcheck_options)

if(RANKCHECK_PYTHON_SUBJECTS)
  add_subdirectory(python)
endif()
if(NOT SKBUILD)
  add_subdirectory(examples)
endif()
if(RANKCHECK_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
  add_subdirectory(fuzz/targets EXCLUDE_FROM_ALL)
endif()
include(cmake/install.cmake)
