#include "harness/record/failure.h"

#include "harness/base/overloaded.h"

namespace rankcheck {

std::string Failure::shown_cause() const {
  return std::visit(
      Overloaded{
          [](const Raised&) { return "exception"; }, [](const Refused&) { return "exception"; },
          [](const Crashed&) { return "crash"; }, [](const LostRank&) { return "crash"; },
          [](const Hung&) { return "hang"; }, [](const NeverJoined&) { return "deadlock"; },
          [](const MayHang&) { return "deadlock"; },
          [](const CallsDiffer& calls) {
            return calls.difference == CallsDiffer::In::steps ? "deadlock" : "mismatch";
          },
          [](const BuffersDiffer& buffers) {
            return buffers.in_strides_alone ? "layout" : "mismatch";
          },
          [](const ChangedBeforeWait&) { return "unwaited"; }, [](const auto&) { return ""; }},
      evidence);
}

bool Failure::same_fault_as(const Failure& other) const {
  if (property != other.property || tensor != other.tensor) return false;
  if (property != kCompletes) return shown_cause() == other.shown_cause();
  if (evidence.index() != other.evidence.index()) return false;
  if (const auto* raised = as<Raised>()) return raised->type == other.as<Raised>()->type;
  const auto* crashed = as<Crashed>();
  return crashed == nullptr || (crashed->signal == other.as<Crashed>()->signal &&
                                crashed->status == other.as<Crashed>()->status);
}

}  // namespace rankcheck
