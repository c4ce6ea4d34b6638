add_library(rare_faults MODULE rare_faults.cpp)
target_link_libraries(rare_faults PRIVATE rankcheck rankcheck_options)
target_compile_options(rare_faults PRIVATE -fsanitize-coverage=trace-pc)
target_precompile_headers(rare_faults REUSE_FROM TENSORS_header)
set_target_properties(rare_faults PROPERTIES DEFINE_SYMBOL "")

rankcheck_part(bare_arithmetic TENSORS bare_clip.cpp)
add_executable(bare_clip)
target_link_libraries(bare_clip PRIVATE bare_arithmetic rankcheck_torch)
