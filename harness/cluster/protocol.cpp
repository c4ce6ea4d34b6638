#include "harness/cluster/protocol.h"

#include <ATen/ATen.h>
#include <algorithm>
#include <memory>

namespace rankcheck {
namespace {

CallOutline::Buffer buffer_outline(const at::Tensor& tensor) {
  return {.shape = tensor.sizes().vec(),
          .strides = tensor.strides().vec(),
          .type = tensor.scalar_type()};
}

at::Tensor tensor_like(const CallOutline::Buffer& buffer) {
  return at::empty_strided(buffer.shape, buffer.strides, buffer.type);
}

}  // namespace

CallOutline outline_of(const Call& call) {
  CallOutline outline{.operation = call.operation,
                      .peer = call.peer,
                      .tag = call.tag,
                      .reduce_op = call.reduce_op.op_,
                      .group = *call.group,
                      .group_rank = call.group_rank,
                      .step = call.step,
                      .origin = call.origin};
  std::ranges::transform(call.inputs, std::back_inserter(outline.inputs), buffer_outline);
  std::ranges::transform(call.outputs, std::back_inserter(outline.outputs), buffer_outline);
  if (call.whole_input.defined()) outline.whole_input = buffer_outline(call.whole_input);
  if (call.whole_output.defined()) outline.whole_output = buffer_outline(call.whole_output);
  return outline;
}

Call call_like(const CallOutline& outline) {
  Call call{.operation = outline.operation,
            .peer = outline.peer,
            .tag = outline.tag,
            .group = std::make_shared<const GroupSpec>(outline.group),
            .group_rank = outline.group_rank,
            .step = outline.step,
            .origin = outline.origin};
  call.reduce_op.op_ = outline.reduce_op;
  std::ranges::transform(outline.inputs, std::back_inserter(call.inputs), tensor_like);
  std::ranges::transform(outline.outputs, std::back_inserter(call.outputs), tensor_like);
  if (outline.whole_input) call.whole_input = tensor_like(*outline.whole_input);
  if (outline.whole_output) call.whole_output = tensor_like(*outline.whole_output);
  return call;
}

}  // namespace rankcheck
