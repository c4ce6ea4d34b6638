# Finds the libraries. LibTorch becomes the target rankcheck_torch.

find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.12 REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(indicators REQUIRED)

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
  # conda keeps LibTorch in the environment's prefix, four folders above the package.
  cmake_path(SET conda_prefix NORMALIZE "${torch_roots}/../../../..")
  list(APPEND torch_roots "${conda_prefix}")
endif()

# Not find_package(Torch): for a CUDA wheel, that demands a CUDA toolkit which nothing here uses.
find_path(TORCH_INCLUDE_DIR ATen/ATen.h HINTS ${torch_roots} PATH_SUFFIXES include REQUIRED)
find_library(TORCH_CPU_LIBRARY torch_cpu HINTS ${torch_roots} PATH_SUFFIXES lib REQUIRED)
find_library(C10_LIBRARY c10 HINTS ${torch_roots} PATH_SUFFIXES lib REQUIRED)

add_library(rankcheck_torch INTERFACE)
target_include_directories(rankcheck_torch SYSTEM INTERFACE
  "${TORCH_INCLUDE_DIR}" "${TORCH_INCLUDE_DIR}/torch/csrc/api/include")
target_compile_definitions(rankcheck_torch INTERFACE USE_DISTRIBUTED)
target_link_libraries(rankcheck_torch INTERFACE
  "${TORCH_CPU_LIBRARY}" "${C10_LIBRARY}" Threads::Threads)
