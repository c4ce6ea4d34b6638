#include "harness/report/words/failures.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <cstring>
#include <string_view>
#include "harness/base/overloaded.h"
#include "harness/base/text.h"
#include "harness/report/words/calls.h"

namespace rankcheck {
namespace {

std::string exception_in_words(const Raised& raised) {
  return raised.message.empty() ? raised.type : raised.type + ": " + raised.message;
}

// There is one for each alternative of Evidence.
struct Sentence {
  const std::string& tensor;

  std::string operator()(const Raised& raised) const {
    return fmt::format("Rank {} raised {}", raised.rank, exception_in_words(raised));
  }

  std::string operator()(const Refused& refused) const {
    return fmt::format("On rank {}, {} refuses {}: {}", refused.rank, refused.backend,
                       describe(refused.call), refused.error);
  }

  std::string operator()(const MayHang& hang) const {
    return fmt::format("On rank {}, {} may never complete {}: {}.", hang.rank, hang.backend,
                       describe(hang.call), hang.reason);
  }

  std::string operator()(const Crashed& crash) const {
    return fmt::format("Rank {} {}.", crash.rank, what_it_does(crash));
  }

  std::string operator()(const LostRank& lost) const {
    return lost.rank ? fmt::format("The process of rank {} died.", *lost.rank)
                     : "Not all of its ranks are there.";
  }

  std::string operator()(const Hung& hang) const {
    return fmt::format("Rank {} {}.", hang.rank, what_it_does(hang));
  }

  std::string operator()(const CallsDiffer& calls) const {
    const auto meet_with_different = [&](std::string_view what) {
      return fmt::format("Ranks {} and {} meet in calls with different {}.", calls.rank,
                         calls.other_rank, what);
    };
    switch (calls.difference) {
      case CallsDiffer::In::groups:
        return meet_with_different(
            "groups; every rank must call new_group for every group, in the same order");
      case CallsDiffer::In::operations:
        return meet_with_different("operations");
      case CallsDiffer::In::roots:
        return meet_with_different("roots");
      case CallsDiffer::In::reductions:
        return meet_with_different("reductions");
      case CallsDiffer::In::steps:
        break;
    }
    return fmt::format(
        "Ranks {} and {} make different numbers of calls in one step, so on a real backend they "
        "would hang or mix up their data.",
        calls.rank, calls.other_rank);
  }

  std::string operator()(const BuffersDiffer& buffers) const {
    return fmt::format("In {}, rank {} sends {}, and rank {} receives it into {}.{}",
                       name_of(buffers.operation), buffers.sender, describe(buffers.sent),
                       buffers.receiver, describe(buffers.received),
                       buffers.in_strides_alone
                           ? "\nA real backend moves the bytes as they lie, and silently gives "
                             "wrong numbers. Make both buffers contiguous."
                           : "");
  }

  std::string operator()(const NeverJoined& /*deadlock*/) const {
    return "Some ranks have made a call that the others never join, so on a real backend they "
           "would hang.";
  }

  std::string operator()(const ChangedBeforeWait& change) const {
    return fmt::format(
        "Rank {} changes the input of {} before it waits for the call. A real backend may send "
        "either version.",
        change.rank, describe(change.call));
  }

  std::string operator()(const Mismatch& mismatch) const {
    const std::string what = capitalised(describe(mismatch.key));
    switch (mismatch.how) {
      case Mismatch::How::missing:
        return what + " is missing, or has another shape.";
      case Mismatch::How::shape:
        return fmt::format("{} has the shape {}, where {} is expected.", what, mismatch.shape,
                           mismatch.expected_shape);
      case Mismatch::How::not_finite:
        return what + " holds NaN or infinity, and the reference's does not.";
      case Mismatch::How::beyond_rounding:
        break;
    }
    return fmt::format(
        "{} is off by {:.3g}, where its size is {:.3g} and rounding explains {:.2g}.", what,
        mismatch.error, mismatch.size, mismatch.tolerance);
  }

  std::string operator()(const WrongSlope& slope) const {
    // Adding zero turns -0 into 0.
    return fmt::format(
        "The gradient{} is not the derivative of the loss: along one direction it predicts a slope "
        "of {:.4g}, and the loss has {:.4g}.",
        tensor.empty() ? "" : " of " + tensor, slope.predicted + 0.0, slope.measured);
  }

  std::string operator()(const Drift& drift) const {
    return fmt::format(
        "The {} {} should be equal on ranks {} and {}, but after step {} it differs by {:.3g}.",
        drift.key.kind == Kind::buffer      ? "buffer"
        : drift.key.kind == Kind::parameter ? "parameter"
                                            : "optimizer's",
        drift.key.name, drift.rank, drift.other_rank, drift.key.step + 1, drift.difference);
  }

  std::string operator()(const WrongPairs& /*pairs*/) const {
    return "Some pairs of rows attract, repel or are ignored where the reference's do not, or with "
           "another strength.";
  }

  std::string operator()(const InputOverwritten& write) const {
    return fmt::format(
        "It overwrites its input {} on rank {}, which its caller may still need. Work on a clone, "
        "or if that is intended, declare skip=[\"determinism\"].",
        tensor, write.rank);
  }

  std::string operator()(const RunsDiffer& difference) const {
    return fmt::format("Two orders in which the ranks may run differ in {}.", describe(difference));
  }
};

}  // namespace

std::string describe(const Failure& failure) {
  return std::visit(Sentence{failure.tensor}, failure.evidence);
}

std::string detail_of(const Failure& failure) {
  return std::visit(Overloaded{[](const Raised& raised) { return raised.traceback; },
                               [](const Crashed& crash) { return crash.output; },
                               [](const LostRank& lost) { return lost.output; },
                               [](const Hung& hang) { return hang.output; },
                               [&](const auto&) { return describe(in_words(failure.trace)); }},
                    failure.evidence);
}

std::string what_reference_does(const Failure& failure) {
  return std::visit(
      Overloaded{[](const Raised& raised) { return "raises " + exception_in_words(raised); },
                 [](const Crashed& crash) { return what_it_does(crash) + "\n" + crash.output; },
                 [](const Hung& hang) { return what_it_does(hang) + "\n" + hang.output; },
                 [&](const auto&) { return "fails: " + describe(failure); }},
      failure.evidence);
}

std::string describe(const QuantityKey& key) {
  switch (key.kind) {
    case Kind::loss:
    case Kind::output:
      return "the " + key.name;
    case Kind::term:
      return "the term " + key.name;
    case Kind::gradient:
      return "the gradient of " + key.name;
    case Kind::mask:
    case Kind::statistic:
      return "the exposed " + key.name;
    case Kind::buffer:
      return "the buffer " + key.name;
    case Kind::optimizer:
      return "the optimizer's " + key.name;
    case Kind::parameter:
      break;
  }
  return fmt::format("the parameter {} after a step", key.name);
}

std::string describe(const RunsDiffer& difference) {
  if (difference.tensor) return describe(*difference.tensor);
  return difference.in_completing ? "whether it completes" : "which tensors it returns";
}

std::string what_it_does(const Crashed& crash) {
  if (crash.signal == 0) return fmt::format("ends the process, with status {}", crash.status);
  const char* name = sigabbrev_np(crash.signal);
  return fmt::format("dies of SIG{} ({})", name == nullptr ? "RT" : name, strsignal(crash.signal));
}

std::string what_it_does(const Hung& hang) {
  return fmt::format(
      "is still running after {:.3g} s, and not waiting for another rank. If it is merely slow, "
      "raise --timeout",
      hang.seconds);
}

}  // namespace rankcheck
