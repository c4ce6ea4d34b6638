#pragma once

#include "distributed/autograd.h"

// Differentiable collectives for model parallelism. Outside a region every rank of the group holds
// the same tensors, and inside it each works on its own part.
namespace rankcheck::distributed {

using Collective = std::function<at::Tensor(const Group& group, const at::Tensor& tensor)>;

// Enters a region. Each rank's part of the work gives only a part of the gradient.
at::Tensor copy_to_region(const Group& group, const at::Tensor& whole);
// Leaves it. Each rank already has the whole gradient of the sum.
at::Tensor sum_from_region(const Group& group, const at::Tensor& part);

// The same two, where the tensor is split along its first dim outside the region, in equal pieces.
at::Tensor gather_to_region(const Group& group, const at::Tensor& piece);
at::Tensor scatter_from_region(const Group& group, const at::Tensor& part);

// Sends `sent[r]` rows to each rank r, and receives `received[r]` from it.
at::Tensor exchange_rows(const Group& group, const at::Tensor& rows,
                         const std::vector<std::int64_t>& sent,
                         const std::vector<std::int64_t>& received);

// Gives the tensor of the rank before this one.
at::Tensor pass_to_next(const Group& group, const at::Tensor& tensor);

// Not differentiable.
at::Tensor largest_over_ranks(const Group& group, const at::Tensor& tensor);

inline at::Tensor unchanged(const Group& /*group*/, const at::Tensor& tensor) {
  return tensor;
}

}  // namespace rankcheck::distributed
