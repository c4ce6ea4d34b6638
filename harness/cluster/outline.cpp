#include "harness/cluster/outline.h"

#include "harness/tensors/buffers.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

CallOutline::Buffer buffer_outline(const at::Tensor& tensor, const at::Tensor& whole = {}) {
  CallOutline::Buffer buffer{.shape = tensor.sizes().vec(),
                             .strides = tensor.strides().vec(),
                             .type = tensor.scalar_type()};
  if (whole.defined() && tensor.is_alias_of(whole)) {
    buffer.offset = tensor.storage_offset() - whole.storage_offset();
  }
  return buffer;
}

at::Tensor tensor_like(const CallOutline::Buffer& buffer, at::Device device,
                       const at::Tensor& whole = {}) {
  if (buffer.offset) return whole.as_strided(buffer.shape, buffer.strides, buffer.offset);
  return at::empty_strided(buffer.shape, buffer.strides, at::device(device).dtype(buffer.type));
}

}  // namespace

std::vector<Packed> numbers_of(const std::vector<at::Tensor>& tensors) {
  const PlainOps plain;
  std::vector<Packed> numbers;
  for (const at::Tensor& tensor : tensors) {
    const at::Tensor dense = is_ordinary(tensor) ? tensor : contiguous_copy(tensor).cpu();
    const auto* first = static_cast<const std::uint8_t*>(dense.const_data_ptr());
    numbers.push_back({{first, first + dense.nbytes()}});
  }
  return numbers;
}

void fill(const std::vector<at::Tensor>& tensors, const std::vector<Packed>& numbers) {
  const PlainOps plain;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    at::Tensor target = tensors[i];
    at::Tensor source(at::detail::empty_cpu(target.sizes(), target.scalar_type()));
    std::ranges::copy(numbers[i].bytes, static_cast<std::uint8_t*>(source.mutable_data_ptr()));
    // An expanded tensor holds each number once.
    for (std::int64_t axis = 0; axis < target.dim(); ++axis) {
      if (target.stride(axis) != 0 || target.size(axis) < 2) continue;
      target = target.narrow(axis, 0, 1);
      source = source.narrow(axis, 0, 1);
    }
    copy_into(target, source);
  }
}

CallOutline outline_of(const Call& call, bool with_numbers) {
  CallOutline outline{.plain = call,
                      .is_in_place = call.inputs.size() == 1 && call.outputs.size() == 1 &&
                                     call.inputs.front().is_same(call.outputs.front()),
                      .reduce_op = call.reduce_op.op_,
                      .group = *call.group};
  for (const at::Tensor& each : std::exchange(outline.plain.inputs, {})) {
    outline.inputs.push_back(buffer_outline(each, call.whole_input));
  }
  for (const at::Tensor& each : std::exchange(outline.plain.outputs, {})) {
    outline.outputs.push_back(buffer_outline(each, call.whole_output));
  }
  if (call.whole_input.defined()) outline.whole_input = buffer_outline(call.whole_input);
  if (call.whole_output.defined()) outline.whole_output = buffer_outline(call.whole_output);
  if (outline.reduce_op == c10d::ReduceOp::PREMUL_SUM) {
    const auto& factor =
        static_cast<const c10d::NCCLPreMulSumSupplement&>(*call.reduce_op.supplement_);
    outline.premultiplier = factor.tensor_factor.defined() ? factor.tensor_factor.item().toDouble()
                                                           : factor.double_factor;
  }
  if (with_numbers) outline.numbers = numbers_of(call.inputs);
  return outline;
}

Call call_like(const CallOutline& outline, at::Device device) {
  const PlainOps plain;
  Call call = outline.plain;
  call.group = std::make_shared<const GroupSpec>(outline.group);
  call.reduce_op.op_ = outline.reduce_op;
  if (outline.reduce_op == c10d::ReduceOp::PREMUL_SUM) {
    call.reduce_op.supplement_ =
        c10::make_intrusive<c10d::NCCLPreMulSumSupplement>(outline.premultiplier);
  }
  if (outline.whole_input) call.whole_input = tensor_like(*outline.whole_input, device);
  if (outline.whole_output) call.whole_output = tensor_like(*outline.whole_output, device);
  for (const CallOutline::Buffer& each : outline.inputs) {
    call.inputs.push_back(tensor_like(each, device, call.whole_input));
  }
  for (const CallOutline::Buffer& each : outline.outputs) {
    call.outputs.push_back(outline.is_in_place ? call.inputs.front()
                                               : tensor_like(each, device, call.whole_output));
  }
  fill(call.inputs, outline.numbers);
  return call;
}

}  // namespace rankcheck
