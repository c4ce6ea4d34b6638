#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

// No rank raises. A crash or a hang is seen from outside, by the supervisor.
Judgement judge_completes(Trial& trial, bool /*thorough*/) {
  const std::optional<Failure>& failure = trial.subject().failure;
  return {.failure = failure && failure->property == kCompletes ? failure : std::nullopt};
}

const bool kCompletesRegistered =
    register_property({.name = "completes", .order = 10, .judge = judge_completes});

}  // namespace
}  // namespace rankcheck
