#include "harness/simulator/exchange.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <utility>

#include "harness/tensors/buffers.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

using ReduceOp = c10d::ReduceOp;

// The pieces of a whole were cut out of autograd's sight, so only the whole counts their changes.
std::int64_t version_of(const Call& call, std::size_t input) {
  const at::Tensor& tensor = call.whole_input.defined() ? call.whole_input : call.inputs[input];
  return tensor.is_inference() ? 0 : tensor._version();
}

at::Tensor premultiplied(const at::Tensor& term, const ReduceOp& op) {
  if (op.op_ != ReduceOp::PREMUL_SUM) return term;
  const auto& factor = static_cast<const c10d::NCCLPreMulSumSupplement&>(*op.supplement_);
  return factor.tensor_factor.defined() ? term * factor.tensor_factor : term * factor.double_factor;
}

void combine_into(at::Tensor& total, const at::Tensor& term, const ReduceOp& op) {
  const auto shaped = [&] { return term.reshape(total.sizes()); };
  switch (op.op_) {
    case ReduceOp::PRODUCT:
      total.mul_(shaped());
      break;
    case ReduceOp::MIN:
      total = at::minimum(total, shaped());
      break;
    case ReduceOp::MAX:
      total = at::maximum(total, shaped());
      break;
    case ReduceOp::BAND:
      total.bitwise_and_(shaped());
      break;
    case ReduceOp::BOR:
      total.bitwise_or_(shaped());
      break;
    case ReduceOp::BXOR:
      total.bitwise_xor_(shaped());
      break;
    default:
      add_into(total, term);
  }
}

}  // namespace

PostedCall::PostedCall(Call posted) : call(std::move(posted)) {
  const PlainOps plain;
  sent.reserve(call.inputs.size());
  versions_.reserve(call.inputs.size());
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    sent.push_back(contiguous_copy(call.inputs[i]));
    versions_.push_back(version_of(call, i));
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
    if (version_of(call, i) == versions_[i]) continue;
    if (!at::allclose(call.inputs[i], sent[i], 0, 0, /*equal_nan=*/true)) return true;
  }
  return false;
}

Exchange::Exchange(std::vector<std::shared_ptr<const PostedCall>> posted)
    : posted_(std::move(posted)) {
  for (const auto& each : posted_) calls_.push_back(&each->call);
}

Exchange::~Exchange() {
  for (const auto& each : posted_) each->sent.clear();
}

// In rank order and in the buffers' own dtype, which rounds as much as any real backend does.
at::Tensor Exchange::reduce(const std::vector<Transfer>& transfers) const {
  at::Tensor total;
  for (const Transfer& transfer : transfers) {
    const PostedCall& sender = *posted_[transfer.sender];
    const at::Tensor term = premultiplied(sender.sent[transfer.input], sender.call.reduce_op);
    if (total.defined()) {
      combine_into(total, term, sender.call.reduce_op);
    } else {
      total = contiguous_copy(term);
    }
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
      copy_into(call.outputs[transfer.output], posted_[transfer.sender]->sent[transfer.input]);
    }
    return;
  }
  const at::Tensor& output = call.outputs.front();
  const bool alone_in_place = calls_.size() == 1 && output.is_same(call.inputs.front());
  if (alone_in_place && call.reduce_op.op_ != ReduceOp::PREMUL_SUM) return;
  if (!total_.defined() || call.operation != Operation::all_reduce) total_ = reduce(transfers);
  copy_into(output, total_);
}

}  // namespace rankcheck
