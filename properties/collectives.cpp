#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

// The calls of all ranks fit together, by the rules in harness/calls/agreement.h.
Judgement judge_collectives(Trial& trial, bool /*thorough*/) {
  const std::optional<Failure>& failure = trial.subject().failure;
  if (!failure) return {};
  if (failure->property != kCollectives) return {.applies = false};
  return {.failure = failure};
}

const bool kCollectivesRegistered =
    register_property({.name = "collectives", .order = 20, .judge = judge_collectives});

}  // namespace
}  // namespace rankcheck
