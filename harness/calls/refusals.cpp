#include "harness/calls/refusals.h"

#include <algorithm>

namespace rankcheck {
namespace {

constexpr std::string_view kNotContiguous = "a buffer that is not contiguous";
constexpr std::string_view kReducingShorts = "reducing int16";

bool same_shapes(const std::vector<at::Tensor>& tensors, const at::Tensor& model) {
  return std::ranges::all_of(tensors, [&](const auto& t) { return t.sizes() == model.sizes(); });
}

bool is_contiguous(const at::Tensor& tensor) {
  return !tensor.defined() || tensor.is_contiguous();
}

bool has_type(const Call& call, at::ScalarType type) {
  const std::vector<at::Tensor>& buffers = call.inputs.empty() ? call.outputs : call.inputs;
  return !buffers.empty() && buffers.front().scalar_type() == type;
}

bool reduces_by(const Call& call, c10d::ReduceOp::RedOpType reduction) {
  return is_reduction(call.operation) && call.reduce_op.op_ == reduction;
}

bool is_to_itself(const Call& call) {
  return call.operation == Operation::send && call.peer == call.group_rank;
}

// Gloo cuts such a buffer along its first dim.
bool has_whole_rows(const at::Tensor& whole, const std::vector<at::Tensor>& pieces) {
  return !whole.defined() || (whole.dim() > 0 && whole.size(0) % std::ssize(pieces) == 0);
}

std::string_view shape_refused_by_gloo(const Call& call) {
  switch (call.operation) {
    case Operation::all_to_all_single:
      return call.whole_input.is_contiguous() ? "" : kNotContiguous;
    case Operation::send:
    case Operation::recv:
      return std::ranges::all_of(call.inputs, is_contiguous) &&
                     std::ranges::all_of(call.outputs, is_contiguous)
                 ? ""
                 : kNotContiguous;
    case Operation::all_gather:
    case Operation::all_gather_into_tensor:
    case Operation::gather:
      return same_shapes(call.outputs, call.inputs.front()) &&
                     has_whole_rows(call.whole_output, call.outputs)
                 ? ""
                 : "gathering pieces whose shape is not the input's";
    case Operation::scatter:
    case Operation::reduce_scatter_tensor:
      return same_shapes(call.inputs, call.outputs.front()) &&
                     has_whole_rows(call.whole_input, call.inputs)
                 ? ""
                 : "scattering pieces whose shape is not the output's";
    case Operation::all_to_all:
      return same_shapes(call.inputs, call.inputs.front()) &&
                     same_shapes(call.outputs, call.inputs.front())
                 ? ""
                 : "exchanging pieces of unequal shapes";
    default:
      return "";
  }
}

}  // namespace

std::string_view refused_by_gloo(const Call& call, Meeting meeting) {
  if (has_type(call, at::kShort)) {
    if (is_reduction(call.operation)) return kReducingShorts;
    if (!is_point_to_point(call.operation)) return "int16";
  }
  if (reduces_by(call, c10d::ReduceOp::PREMUL_SUM)) return "PREMUL_SUM";
  if (is_to_itself(call)) return "a send to oneself";
  if (call.coalesced != meeting.front()->coalesced) return "coalescing on only some ranks";
  return shape_refused_by_gloo(call);
}

std::string_view refused_by_nccl(const Call& call) {
  using c10d::ReduceOp;
  if (call.has_host_tensor) return "a tensor on the CPU";
  if (has_type(call, at::kShort)) return is_reduction(call.operation) ? kReducingShorts : "int16";
  if (call.is_monitored) return "monitored_barrier";
  if (call.operation == Operation::recv && call.peer == kAnySource) return "a recv from any rank";
  if (is_to_itself(call) && call.batch == 0) return "a send to oneself";
  for (const ReduceOp::RedOpType bitwise : {ReduceOp::BAND, ReduceOp::BOR, ReduceOp::BXOR}) {
    if (reduces_by(call, bitwise)) return "a bitwise reduction";
  }
  if (reduces_by(call, ReduceOp::AVG) && has_type(call, at::kBool)) return "averaging bool";
  // A message may be dense in any order, as may the pieces of an exchange.
  if (is_point_to_point(call.operation) || call.operation == Operation::all_to_all) return "";
  const bool takes_input =
      call.inputs.size() != 1 ||
      call.inputs.front().is_contiguous(call.inputs.front().suggest_memory_format());
  return takes_input && is_contiguous(call.whole_input) && is_contiguous(call.whole_output)
             ? ""
             : kNotContiguous;
}

}  // namespace rankcheck
