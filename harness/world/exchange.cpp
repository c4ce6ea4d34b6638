#include "harness/world/exchange.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "harness/world/tensors.h"

namespace rankcheck {
namespace {

using ReduceOp = c10d::ReduceOp;

std::int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

void poison(const at::Tensor& output) {
  if (output.is_floating_point()) {
    output.fill_(std::numeric_limits<double>::quiet_NaN());
  } else if (output.scalar_type() == at::kLong || output.scalar_type() == at::kInt) {
    output.fill_(-1);
  }
}

at::Tensor premultiplied(const at::Tensor& term, const ReduceOp& op) {
  if (op.op_ != ReduceOp::PREMUL_SUM) return term;
  const auto& factor = static_cast<const c10d::NCCLPreMulSumSupplement&>(*op.supplement_);
  return factor.tensor_factor.defined() ? term * factor.tensor_factor : term * factor.double_factor;
}

at::Tensor combine(const at::Tensor& a, const at::Tensor& b, const ReduceOp& op) {
  switch (op.op_) {
    case ReduceOp::PRODUCT:
      return a * b;
    case ReduceOp::MIN:
      return at::minimum(a, b);
    case ReduceOp::MAX:
      return at::maximum(a, b);
    case ReduceOp::BAND:
      return at::bitwise_and(a, b);
    case ReduceOp::BOR:
      return at::bitwise_or(a, b);
    case ReduceOp::BXOR:
      return at::bitwise_xor(a, b);
    default:
      return a + b;
  }
}

at::Tensor shaped_as(const at::Tensor& data, const at::Tensor& model) {
  return data.sizes() == model.sizes() ? data : data.reshape(model.sizes());
}

}  // namespace

PostedCall::PostedCall(Call posted) : call(std::move(posted)) {
  const PlainOps plain;
  for (const at::Tensor& input : call.inputs) {
    sent.push_back(input.clone(at::MemoryFormat::Contiguous));
    versions_.push_back(version_of(input));
  }
  // An output that shares memory with an input may be read before the wait, as the input.
  const auto poison_if_pure = [&](const at::Tensor& output) {
    const auto overlaps = [&](const at::Tensor& input) { return input.is_alias_of(output); };
    if (std::ranges::none_of(call.inputs, overlaps)) poison(output);
  };
  if (call.whole_output.defined()) {
    poison_if_pure(call.whole_output);
  } else {
    std::ranges::for_each(call.outputs, poison_if_pure);
  }
}

bool PostedCall::inputs_changed() const {
  const PlainOps plain;
  for (std::size_t i = 0; i < sent.size(); ++i) {
    // Views share a version counter, so a new version alone proves nothing.
    if (version_of(call.inputs[i]) == versions_[i]) continue;
    if (!at::allclose(call.inputs[i], sent[i], 0, 0, /*equal_nan=*/true)) return true;
  }
  return false;
}

Exchange::Exchange(std::vector<std::shared_ptr<const PostedCall>> posted)
    : posted_(std::move(posted)) {
  for (const auto& each : posted_) calls_.push_back(&each->call);
}

// In rank order and in the buffers' own dtype, which rounds as much as any real backend does.
at::Tensor Exchange::reduce(const std::vector<Transfer>& transfers) const {
  at::Tensor total;
  for (const Transfer& transfer : transfers) {
    const PostedCall& sender = *posted_[transfer.sender];
    const at::Tensor term = premultiplied(sender.sent[transfer.input], sender.call.reduce_op);
    total = total.defined() ? combine(total, shaped_as(term, total), sender.call.reduce_op) : term;
  }
  if (calls_.front()->reduce_op.op_ != ReduceOp::AVG) return total;
  const auto count = std::ssize(transfers);
  return total.is_floating_point() ? total / count : total.div(count, "trunc");
}

void Exchange::deliver(int receiver) {
  const PlainOps plain;
  const Call& call = *calls_[receiver];
  const std::vector<Transfer> transfers = transfers_to(meeting(), receiver);
  if (transfers.empty()) return;
  if (!is_reduction(call.operation)) {
    for (const Transfer& transfer : transfers) {
      const at::Tensor& output = call.outputs[transfer.output];
      output.copy_(shaped_as(posted_[transfer.sender]->sent[transfer.input], output));
    }
    return;
  }
  const at::Tensor& output = call.outputs.front();
  const bool alone_in_place = calls_.size() == 1 && output.is_same(call.inputs.front());
  if (alone_in_place && call.reduce_op.op_ != ReduceOp::PREMUL_SUM) return;
  if (!total_.defined() || call.operation != Operation::all_reduce) total_ = reduce(transfers);
  output.copy_(shaped_as(total_, output));
}

}  // namespace rankcheck
