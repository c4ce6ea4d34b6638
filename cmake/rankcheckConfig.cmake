# find_package(rankcheck) gives the target rankcheck::rankcheck, which brings the LibTorch that it
# was built against, and the function below.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/rankcheckTargets.cmake")

# rankcheck_add_subjects(<name> <source>...) makes lib<name>.so, which the commands take as a
# target. `fuzz` sees which of its blocks a case reaches, and `mutate` the lines of its ops.
function(rankcheck_add_subjects name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE rankcheck::rankcheck)
  target_compile_options(${name} PRIVATE -fsanitize-coverage=trace-pc -g1)
endfunction()
