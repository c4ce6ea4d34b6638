#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

// What a backend does to buffers; call these under PlainOps. On the small tensors of a case,
// dispatch costs many times the work, so ordinary buffers are handled as memory.
namespace rankcheck {

// Contiguous on the CPU, and no more than the numbers in its memory.
bool is_ordinary(const at::Tensor& tensor);

at::Tensor contiguous_copy(const at::Tensor& source);
// The two have equally many elements, and do not overlap.
void copy_into(const at::Tensor& target, const at::Tensor& source);
// As copy_into, but adds.
void add_into(const at::Tensor& total, const at::Tensor& term);
// NaN, or -1 for indices.
void poison(const at::Tensor& buffer);
// Views of equally many rows.
std::vector<at::Tensor> split_rows(const at::Tensor& whole, int count);

}  // namespace rankcheck
