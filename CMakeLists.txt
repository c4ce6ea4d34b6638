cmake_minimum_required(VERSION 3.25)
project(rankcheck VERSION 0.1.0 LANGUAGES CXX)

option(RANKCHECK_PYTHON_SUBJECTS "Build the extension module that runs Python subjects" ON)
option(RANKCHECK_TESTS "Define the target `tests`" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

include(cmake/dependencies.cmake)
include(cmake/parts.cmake)

# Code that needs no tensors is compiled without LibTorch's headers, which keeps it so.
rankcheck_part(engine PLAIN
  harness/*.cpp harness/case/*.cpp harness/oracle/*.cpp harness/search/*.cpp
  harness/runner/*.cpp harness/report/*.cpp)
rankcheck_part(properties PLAIN properties/*.cpp properties/causes/*.cpp)
rankcheck_part(world TENSORS harness/world/*.cpp harness/taps/*.cpp harness/cluster/*.cpp)
rankcheck_part(families TENSORS reference/*.cpp distributed/*.cpp distributed/faulty/*.cpp)
rankcheck_part(commands PLAIN cli/*.cpp)
target_link_libraries(commands PRIVATE CLI11::CLI11 indicators::indicators)

add_library(rankcheck SHARED)
add_library(rankcheck::rankcheck ALIAS rankcheck)
target_include_directories(rankcheck PUBLIC harness/include)
target_compile_features(rankcheck PUBLIC cxx_std_20)
target_link_libraries(rankcheck
  PUBLIC rankcheck_torch
  PRIVATE engine properties world families commands rankcheck_options ${CMAKE_DL_LIBS})

if(MPI_CXX_FOUND)
  rankcheck_part(mpi_backend TENSORS harness/cluster/mpi/*.cpp)
  # Not a linked target, whose flags would differ from those of the precompiled header.
  target_include_directories(mpi_backend SYSTEM PRIVATE ${MPI_CXX_INCLUDE_DIRS})
  target_compile_definitions(mpi_backend PRIVATE
    OMPI_SKIP_MPICXX RANKCHECK_MPIRUN="${MPIEXEC_EXECUTABLE}")
  target_link_libraries(rankcheck PRIVATE mpi_backend ${MPI_CXX_LIBRARIES})
endif()
if(TARGET rankcheck_nccl)
  target_sources(rankcheck PRIVATE harness/cluster/nccl/nccl.cpp)
  target_link_libraries(rankcheck PRIVATE rankcheck_nccl)
endif()

add_executable(program cli/program/main.cpp)
set_target_properties(program PROPERTIES OUTPUT_NAME rankcheck)
target_link_libraries(program PRIVATE rankcheck rankcheck_options)

if(RANKCHECK_PYTHON_SUBJECTS)
  add_subdirectory(python)
endif()
add_subdirectory(examples)
if(RANKCHECK_TESTS)
  add_subdirectory(tests)
endif()
