#include "harness/calls/agreement.h"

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

std::optional<Violation> check_transfer(Meeting meeting, const Transfer& transfer) {
  const Call& sender = *meeting[transfer.sender];
  const Call& receiver = *meeting[transfer.receiver];
  const at::Tensor& sent = sender.inputs[transfer.input];
  const at::Tensor& received = receiver.outputs[transfer.output];
  const auto account = [&] {
    return fmt::format("In {}, rank {} sends {}, and rank {} receives it into {}.",
                       name_of(receiver.operation), world_rank(sender), describe(sent),
                       world_rank(receiver), describe(received));
  };
  if (sent.scalar_type() != received.scalar_type() || !shapes_fit(sent, received)) {
    return Violation{.cause = "mismatch", .message = account()};
  }
  if (!is_misread(receiver, transfer, sent, received)) return std::nullopt;
  return Violation{.cause = "layout",
                   .message = account() +
                              "\nA real backend moves the bytes as they lie, and silently gives "
                              "wrong numbers. Make both buffers contiguous."};
}

bool same_shapes(const std::vector<at::Tensor>& tensors, const at::Tensor& model) {
  return std::ranges::all_of(tensors, [&](const auto& t) { return t.sizes() == model.sizes(); });
}

// Why some backend would refuse the call, or empty.
std::string_view refusal(const Call& call) {
  const auto contiguous = [](const at::Tensor& t) { return !t.defined() || t.is_contiguous(); };
  const auto nccl_takes = [](const at::Tensor& t) {
    return t.is_contiguous(t.suggest_memory_format());
  };
  if (is_reduction(call.operation) && call.inputs.front().scalar_type() == at::kShort) {
    return "Gloo and NCCL reject reducing int16";
  }
  switch (call.operation) {
    case Operation::all_to_all_single:
      if (!call.whole_input.is_contiguous()) {
        return "Gloo and NCCL reject a buffer that is not contiguous";
      }
      break;
    case Operation::send:
    case Operation::recv:
      return std::ranges::all_of(call.inputs, contiguous) &&
                     std::ranges::all_of(call.outputs, contiguous)
                 ? ""
                 : "Gloo rejects a buffer that is not contiguous";
    case Operation::all_gather:
    case Operation::all_gather_into_tensor:
    case Operation::gather:
      if (!same_shapes(call.outputs, call.inputs.front())) {
        return "Gloo rejects gathering pieces whose shape is not the input's";
      }
      break;
    case Operation::scatter:
    case Operation::reduce_scatter_tensor:
      if (!same_shapes(call.inputs, call.outputs.front())) {
        return "Gloo rejects scattering pieces whose shape is not the output's";
      }
      break;
    case Operation::all_to_all:
      return same_shapes(call.inputs, call.inputs.front()) &&
                     same_shapes(call.outputs, call.inputs.front())
                 ? ""
                 : "Gloo rejects exchanging pieces of unequal shapes";
    default:
      break;
  }
  const bool single_input_fits = call.inputs.size() != 1 || nccl_takes(call.inputs.front());
  return single_input_fits && contiguous(call.whole_input) && contiguous(call.whole_output)
             ? ""
             : "NCCL rejects a buffer that is not contiguous";
}

}  // namespace

std::optional<Violation> compare_calls(const Call& a, const Call& b) {
  if (a.step != b.step || a.after_step != b.after_step) {
    return Violation{
        .cause = "deadlock",
        .message = fmt::format("Ranks {} and {} make different numbers of calls in one step, so on "
                               "a real backend they would hang or mix up their data.",
                               world_rank(a), world_rank(b))};
  }
  std::string_view difference;
  if (a.group->members != b.group->members) {
    difference = "groups; every rank must call new_group for every group, in the same order";
  } else if (a.operation != b.operation) {
    difference = "operations";
  } else if (is_rooted(a.operation) && a.peer != b.peer) {
    difference = "roots";
  } else if (is_reduction(a.operation) && a.reduce_op.op_ != b.reduce_op.op_) {
    difference = "reductions";
  } else {
    return std::nullopt;
  }
  return Violation{.cause = "mismatch",
                   .message = fmt::format("Ranks {} and {} meet in calls with different {}.",
                                          world_rank(a), world_rank(b), difference)};
}

std::optional<Violation> check_meeting(Meeting meeting, std::set<std::string>& warnings) {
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
    if (const std::string_view reason = refusal(*call); !reason.empty()) {
      warnings.insert(warning_about(*call, reason));
    }
  }
  return std::nullopt;
}

}  // namespace rankcheck
