add_library(new_loss MODULE new_loss.cpp)
target_link_libraries(new_loss PRIVATE rankcheck rankcheck_options)
target_precompile_headers(new_loss REUSE_FROM TENSORS_header)
set_target_properties(new_loss PROPERTIES DEFINE_SYMBOL "")
