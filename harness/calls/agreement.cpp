#include "harness/calls/agreement.h"

#include <fmt/format.h>

#include "harness/calls/refusals.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace rankcheck {
namespace {

using Sizes = c10::SmallVector<std::int64_t, 5>;

int world_rank(const Call& call) {
  return call.group->members.empty() ? call.group_rank : call.group->members[call.group_rank];
}

Sizes squeezed(const at::Tensor& tensor) {
  Sizes sizes;
  std::ranges::copy_if(tensor.sizes(), std::back_inserter(sizes), [](auto n) { return n != 1; });
  return sizes;
}

// A flat buffer may stand for any shape, but (2, 3) for (3, 2) is a silent fault.
bool shapes_fit(const at::Tensor& sent, const at::Tensor& received) {
  if (sent.sizes() == received.sizes()) return true;
  if (sent.numel() != received.numel()) return false;
  const Sizes a = squeezed(sent);
  const Sizes b = squeezed(received);
  return sent.numel() == 0 || a == b || a.size() == 1 || b.size() == 1;
}

// Whether a raw copy from one dense buffer into the other puts each element in its place.
bool same_memory_order(const at::Tensor& a, const at::Tensor& b) {
  if (a.is_contiguous() && b.is_contiguous()) return true;
  if (a.sizes() != b.sizes()) return false;
  for (std::int64_t axis = 0; axis < a.dim(); ++axis) {
    if (a.size(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return true;
}

bool is_dense(const at::Tensor& tensor) {
  return tensor.is_contiguous() || tensor.is_non_overlapping_and_dense();
}

// Whether Gloo or NCCL would move this pair's bytes as they lie, and so put wrong numbers in place.
bool is_misread(const Call& receiver, const Transfer& transfer, const at::Tensor& sent,
                const at::Tensor& received) {
  const bool raw_copy_works =
      is_dense(sent) && is_dense(received) && same_memory_order(sent, received);
  const bool from_itself = transfer.sender == transfer.receiver;
  switch (receiver.operation) {
    case Operation::all_reduce:
    case Operation::reduce:
    case Operation::broadcast:
      return !from_itself && !raw_copy_works;
    case Operation::scatter:
      return !raw_copy_works;
    case Operation::reduce_scatter:
      // Gloo reduces clones of the inputs, and the clone of one with gaps is contiguous.
      return !from_itself && !(is_dense(sent) ? raw_copy_works : received.is_contiguous());
    case Operation::all_to_all_single:
      return receiver.whole_input.is_contiguous() && !receiver.whole_output.is_contiguous();
    case Operation::recv:
      // Both backends reject a buffer with gaps aloud.
      return is_dense(sent) && is_dense(received) && !raw_copy_works;
    default:
      return false;
  }
}

std::optional<Evidence> check_transfer(Meeting meeting, const Transfer& transfer) {
  const Call& sender = *meeting[transfer.sender];
  const Call& receiver = *meeting[transfer.receiver];
  const at::Tensor& sent = sender.inputs[transfer.input];
  const at::Tensor& received = receiver.outputs[transfer.output];
  const bool fits = sent.scalar_type() == received.scalar_type() && shapes_fit(sent, received);
  if (fits && !is_misread(receiver, transfer, sent, received)) return std::nullopt;
  return BuffersDiffer{.operation = receiver.operation,
                       .sender = world_rank(sender),
                       .receiver = world_rank(receiver),
                       .sent = summary_of(sent),
                       .received = summary_of(received),
                       .in_strides_alone = fits};
}

std::optional<Evidence> check_refusals(const Call& call, Meeting meeting,
                                       std::vector<CallWarning>& warnings) {
  const std::string_view gloo = call.rules.gloo ? refused_by_gloo(call, meeting) : "";
  const std::string_view nccl = call.rules.nccl ? refused_by_nccl(call) : "";
  if (gloo.empty() && nccl.empty()) return std::nullopt;
  if (call.rules.are_binding) {
    return Refused{.rank = world_rank(call),
                   .backend = gloo.empty() ? "NCCL" : "Gloo",
                   .call = summary_of(call),
                   .error = fmt::format("it does not take {}", gloo.empty() ? nccl : gloo)};
  }
  const auto warn = [&](std::string_view who, std::string_view what) {
    if (!what.empty()) add_warning(warnings, warning_about(call, fmt::format("{} {}", who, what)));
  };
  if (gloo == nccl) {
    warn("Gloo and NCCL reject", gloo);
  } else {
    warn("Gloo rejects", gloo);
    warn("NCCL rejects", nccl);
  }
  return std::nullopt;
}

}  // namespace

bool is_pair(const Call& send, const Call& recv) {
  if (send.operation != Operation::send || recv.operation != Operation::recv ||
      send.peer != recv.group_rank || send.group->members != recv.group->members) {
    return false;
  }
  if (recv.peer == kAnySource) return send.tag == recv.tag;
  return recv.peer == send.group_rank &&
         (send.tag == recv.tag || (send.rules.nccl && recv.rules.nccl));
}

std::optional<Evidence> compare_calls(const Call& a, const Call& b) {
  using In = CallsDiffer::In;
  const auto differ = [&](In difference) {
    return CallsDiffer{
        .rank = world_rank(a), .other_rank = world_rank(b), .difference = difference};
  };
  if (a.step != b.step || a.origin.by_training_loop != b.origin.by_training_loop) {
    return differ(In::steps);
  }
  if (a.group->members != b.group->members) return differ(In::groups);
  if (a.operation != b.operation) return differ(In::operations);
  if (is_rooted(a.operation) && a.peer != b.peer) return differ(In::roots);
  if (is_reduction(a.operation) && a.reduce_op.op_ != b.reduce_op.op_)
    return differ(In::reductions);
  return std::nullopt;
}

std::optional<Evidence> check_meeting(Meeting meeting, std::vector<CallWarning>& warnings) {
  if (meeting.front()->operation != Operation::send) {
    for (const Call* call : meeting) {
      if (auto violation = compare_calls(*meeting.front(), *call)) return violation;
    }
  }
  for (int receiver = 0; receiver < std::ssize(meeting); ++receiver) {
    for (const Transfer& transfer : transfers_to(meeting, receiver)) {
      if (auto violation = check_transfer(meeting, transfer)) return violation;
    }
  }
  for (const Call* call : meeting) {
    if (auto violation = check_refusals(*call, meeting, warnings)) return violation;
  }
  if (const Call& last = *meeting.back(); last.tag != meeting.front()->tag) {
    add_warning(warnings,
                warning_about(last, "NCCL ignores tags, so this gets a message with another tag"));
  }
  return std::nullopt;
}

}  // namespace rankcheck
