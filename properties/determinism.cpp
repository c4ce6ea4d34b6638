#include <fmt/format.h>

#include "harness/oracle/property.h"
#include "properties/rerun.h"

namespace rankcheck {
namespace {

std::optional<Failure> find_changed_input(Trial& trial) {
  for (int rank = 0; rank < trial.test_case.world_size(); ++rank) {
    const std::vector<StepRecord>& steps = trial.subject().ranks[rank].steps;
    for (int step = 0; step < std::ssize(steps); ++step) {
      for (const std::string& input : steps[step].changed_inputs) {
        if (trial.plan.skips(input)) continue;
        return Failure{.evidence = InputOverwritten{.rank = rank}, .tensor = input, .step = step};
      }
    }
  }
  return std::nullopt;
}

// The inputs are untouched, and another order of the ranks gives the same result.
Judgement judge_determinism(Trial& trial, bool thorough) {
  if (auto failure = find_changed_input(trial)) return {.failure = failure};
  if (!thorough || trial.test_case.world_size() == 1) return {};
  const auto difference = differs_on_rerun(trial, trial.other_schedule());
  if (!difference) return {};
  return {.failure = Failure{.evidence = *difference}};
}

const bool kDeterminismRegistered =
    register_property({.name = "determinism", .order = 80, .judge = judge_determinism});

}  // namespace
}  // namespace rankcheck
