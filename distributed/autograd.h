#pragma once

#include <functional>

#include "distributed/collectives.h"

namespace rankcheck::distributed {

using Map = std::function<at::Tensor(const at::Tensor&)>;

// `value`, as a function of `inputs` whose backward pass is `backward`. That returns one gradient
// for each input.
at::Tensor with_backward(const Tensors& inputs, const at::Tensor& value,
                         std::function<Tensors(const at::Tensor&)> backward);
at::Tensor with_backward(const at::Tensor& input, const at::Tensor& value, Map backward);

at::Tensor with_gradient_scaled(const at::Tensor& tensor, double factor);
at::Tensor differentiable_sum_over_ranks(const Group& group, const at::Tensor& tensor);

// In float32, if its own dtype is narrower.
at::Tensor widened(const at::Tensor& tensor);

}  // namespace rankcheck::distributed
