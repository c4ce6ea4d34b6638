#include <fmt/format.h>

#include <algorithm>

#include "harness/oracle/cause.h"
#include "properties/rerun.h"

namespace rankcheck {
namespace {

std::optional<Diagnosis> establish_flaky(Investigation& investigation) {
  Trial& trial = *investigation.anchor().trial;
  const auto diagnosis = [](const RunsDiffer& difference, std::string_view how,
                            std::string_view reason) {
    return Diagnosis{.message = fmt::format("Two runs of the same case{} differ in {}.\n{}", how,
                                            describe(difference), reason)};
  };
  if (const auto difference = differs_on_rerun(trial, trial.test_case.schedule)) {
    return diagnosis(
        *difference, "",
        "Usual reason: uninitialised memory, or a global that one run leaves for the next.");
  }
  for (const std::uint32_t other : {1U, 2U, 3U}) {
    if (const auto difference = differs_on_rerun(trial, trial.test_case.schedule + other)) {
      return diagnosis(
          *difference, ", with the ranks in another order,",
          investigation.plan.runtime() != nullptr
              ? "Usual reason: a receive from any rank."
              : "Usual reason: a receive from any rank. Ranks in C++ also share global "
                "variables, so keep what belongs to one rank in a class.");
    }
  }
  // Where the reference replays the ranks' random draws, it is right to depend on them.
  if (trial.plan.replays_draws() || trial.plan.handling.drawing != Drawing::undropped)
    return std::nullopt;
  const auto difference = differs_on_rerun(trial, trial.test_case.schedule, /*random_state=*/1);
  if (!difference) return std::nullopt;
  return diagnosis(
      *difference, ", from another random state,",
      "The reference's result does not depend on its random state.\nUsual reason: ranks "
      "that must draw alike do not, as when a shuffle is not broadcast.");
}

const bool kFlakyRegistered =
    register_cause({.name = "flaky", .order = 20, .establish = establish_flaky});

}  // namespace
}  // namespace rankcheck
