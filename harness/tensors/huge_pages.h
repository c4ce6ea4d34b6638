#pragma once

#include <cstddef>

// A large model's blocks go back to the system when they are freed, and so are faulted in anew for
// each run. Huge pages make that cheap.
namespace rankcheck {

// For a block that has not been written to yet. A small one is left alone.
void advise_huge_pages(void* block, std::size_t bytes);

// For all CPU tensors that this process makes from now on.
void use_huge_pages_for_tensors();

}  // namespace rankcheck
