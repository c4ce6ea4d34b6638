#pragma once

#include <ATen/ATen.h>

#include <string>
#include <vector>

#include "harness/calls/call.h"

// Communication that a change adds to a subject.
namespace rankcheck {

// Whether autograd would reach anything through it. A view made under no_grad only claims so.
bool carries_gradient(const at::Tensor& tensor);

// Over the ranks along an axis of the current rank's mesh. Autograd does not see it.
at::Tensor reduced_along(const std::string& axis, const at::Tensor& tensor, c10d::ReduceOp op);

// The values of `values`, whose gradient goes to `route`. Both have one shape.
at::Tensor with_values(const at::Tensor& route, const at::Tensor& values);

// The same values, with their gradient changed on its way back.
at::Tensor with_changed_gradient(const at::Tensor& tensor,
                                 std::function<at::Tensor(const at::Tensor&)> change);

bool has_known_backward(const Call& call);

// For each of the call's outputs, a flat tensor whose gradient goes back to `inputs` as that of
// the call's own would. With `keeps_own`, each rank takes its own share, and nothing is sent.
std::vector<at::Tensor> routes_through(const Call& call, const std::vector<at::Tensor>& inputs,
                                       bool keeps_own);

}  // namespace rankcheck
