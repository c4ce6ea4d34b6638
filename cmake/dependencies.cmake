# Finds the libraries. LibTorch becomes the target rankcheck_torch.

if(RANKCHECK_FETCH_LIBRARIES)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/cmake/third_party.py"
    OUTPUT_VARIABLE third_party OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(PREPEND CMAKE_PREFIX_PATH "${third_party}")
endif()

find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.12 REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(indicators REQUIRED)
find_package(inja 3.5 REQUIRED)
find_package(pugixml 1.15 REQUIRED)
find_package(tomlplusplus REQUIRED)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)

# libFuzzer sees only counters that the engine fills, so any compiler can link it.
set(clang_runtimes "")
foreach(root IN LISTS CMAKE_PREFIX_PATH ITEMS $ENV{CMAKE_PREFIX_PATH} /usr /usr/lib/llvm-*)
  string(REPLACE ":" ";" roots "${root}")
  list(TRANSFORM roots APPEND "/lib/clang/*/lib/*")
  file(GLOB found ${roots})
  list(APPEND clang_runtimes ${found})
endforeach()
find_library(LIBFUZZER_LIBRARY NAMES clang_rt.fuzzer_no_main-x86_64 clang_rt.fuzzer_no_main
  HINTS ${clang_runtimes})

set(torch_roots "")
if(RANKCHECK_PYTHON_SUBJECTS)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE torch_roots OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT torch_roots)
    message(FATAL_ERROR "${Python_EXECUTABLE} has no PyTorch. Install it, or name another Python.")
  endif()
  file(STRINGS "${torch_roots}/version.py" TORCH_VERSION REGEX "^__version__")
  string(REGEX MATCH "[0-9][^'\"+]*" TORCH_VERSION "${TORCH_VERSION}")
  # conda keeps LibTorch in the environment's prefix, four folders above the package.
  cmake_path(SET conda_prefix NORMALIZE "${torch_roots}/../../../..")
  list(APPEND torch_roots "${conda_prefix}")
endif()

# This PyTorch comes before any other on the search path.
list(PREPEND CMAKE_PREFIX_PATH ${torch_roots})
# Not find_package(Torch): for a CUDA wheel, that demands a CUDA toolkit which nothing here uses.
find_path(TORCH_INCLUDE_DIR ATen/ATen.h PATH_SUFFIXES include REQUIRED)
find_library(TORCH_CPU_LIBRARY torch_cpu PATH_SUFFIXES lib REQUIRED)
find_library(C10_LIBRARY c10 PATH_SUFFIXES lib REQUIRED)

# In conda's package these are links, and the libraries find theirs only from where they really lie.
file(REAL_PATH "${TORCH_CPU_LIBRARY}" TORCH_CPU_LIBRARY)
file(REAL_PATH "${C10_LIBRARY}" C10_LIBRARY)

add_library(rankcheck_torch INTERFACE)
target_include_directories(rankcheck_torch SYSTEM INTERFACE
  "${TORCH_INCLUDE_DIR}" "${TORCH_INCLUDE_DIR}/torch/csrc/api/include")
target_compile_definitions(rankcheck_torch INTERFACE USE_DISTRIBUTED)
target_link_libraries(rankcheck_torch INTERFACE
  "${TORCH_CPU_LIBRARY}" "${C10_LIBRARY}" Threads::Threads)

# A CUDA build of PyTorch. Its kernels register themselves, so the library must be loaded although
# nothing refers to it.
get_filename_component(torch_libraries "${TORCH_CPU_LIBRARY}" DIRECTORY)
if(EXISTS "${torch_libraries}/libtorch_cuda.so")
  target_link_libraries(rankcheck_torch INTERFACE "-Wl,--push-state,--no-as-needed"
    "${torch_libraries}/libtorch_cuda.so" "${torch_libraries}/libc10_cuda.so" "-Wl,--pop-state")
  file(GLOB wheel_headers "${torch_libraries}/../../nvidia/*/include")
  set(cuda_hints ${wheel_headers} "${torch_libraries}/../targets/x86_64-linux/include"
    "${TORCH_INCLUDE_DIR}" "$ENV{CUDA_HOME}/include" /usr/local/cuda/include)
  # PyTorch's wheels lack CUDA's crt/ headers, which come with the compiler.
  find_program(NVCC_PROGRAM nvcc)
  if(NVCC_PROGRAM)
    file(REAL_PATH "${NVCC_PROGRAM}" nvcc)
    cmake_path(GET nvcc PARENT_PATH nvcc_folder)
    list(APPEND cuda_hints "${nvcc_folder}/../include")
  endif()
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${cuda_hints})
  find_path(CUDA_RUNTIME_INCLUDE_DIR cuda_runtime.h HINTS ${cuda_hints})
  find_path(CUDA_CRT_INCLUDE_DIR crt/host_defines.h HINTS ${cuda_hints})
  if(NCCL_INCLUDE_DIR AND CUDA_RUNTIME_INCLUDE_DIR AND CUDA_CRT_INCLUDE_DIR)
    add_library(rankcheck_nccl INTERFACE)
    target_compile_definitions(rankcheck_nccl INTERFACE USE_C10D_NCCL)
    target_include_directories(rankcheck_nccl SYSTEM INTERFACE
      "${NCCL_INCLUDE_DIR}" "${CUDA_RUNTIME_INCLUDE_DIR}" ${wheel_headers} "${CUDA_CRT_INCLUDE_DIR}")
  else()
    message(WARNING "The headers of CUDA or NCCL are missing, so --backend nccl is left out.")
  endif()
endif()
