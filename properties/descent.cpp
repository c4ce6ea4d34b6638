#include <fmt/format.h>

#include <algorithm>

#include "harness/case/edit.h"
#include "harness/oracle/property.h"
#include "properties/slope.h"

namespace rankcheck {
namespace {

Failure failure_of(const std::string& input, const Slope& slope) {
  return {.tensor = input,
          .message = fmt::format(
              "The gradient{} is not the derivative of the loss: along one "
              "direction it predicts a slope of {:.4g}, and the loss has {:.4g}.",
              input.empty() ? "" : " of " + input, slope.predicted + 0.0, slope.measured)};
}

Judgement measure(Trial& trial) {
  Judgement judgement{.applies = false};
  const std::vector<std::string> inputs = differentiable_inputs(trial);
  if (inputs.empty()) return judgement;
  const SlopeMeter meter(trial);
  const auto fails_along = [&](const std::string& input, const NamedArrays& direction) {
    const std::optional<Slope> slope = meter.along(direction);
    judgement.applies = judgement.applies || slope.has_value();
    if (slope && !slope->agrees()) judgement.failure = failure_of(input, *slope);
    return judgement.failure.has_value();
  };
  // The gradient's own direction is blind to a gradient that is missing altogether.
  const Random random = Random(trial.test_case.seed).at("descent");
  for (const std::string& input : inputs) {
    if (fails_along(input, random_direction(trial, input, random.at(input)))) return judgement;
  }
  if (!fails_along("", gradient_direction(trial))) return judgement;
  for (const std::string& input : inputs) {
    const std::optional<Slope> slope = meter.along(gradient_direction(trial, input));
    if (slope && !slope->agrees()) return {.failure = failure_of(input, *slope)};
  }
  return judgement;
}

Judgement measure_with_whole_tolerance(Trial& trial) {
  Judgement first = measure(trial);
  if (!first.failure) return first;
  trial.settle();
  return measure(trial);
}

// The subject's gradient predicts how the reference's loss changes. No reference gradient is used,
// so this is what catches a wrong backward in a subject that is its own reference.
Judgement judge(Trial& trial, bool thorough) {
  const Case& test_case = trial.test_case;
  const bool has_trusted_gradient = trial.plan.reference_kind == Plan::Reference::family;
  if (test_case.dtype > Dtype::float32 || test_case.autocast ||
      (has_trusted_gradient && !thorough)) {
    return {.applies = false};
  }
  Judgement judgement = measure_with_whole_tolerance(trial);
  if (!judgement.failure) return judgement;
  // At an exact tie two kinks can cancel, and autograd's choice there is no fault.
  Case generic = test_case;
  set_gaussian_values(generic);
  if (generic == test_case) return judgement;
  Trial confirmation(trial.plan, generic, trial.effort, trial.subject_options);
  const bool confirmed = !confirmation.discarded_because() && !confirmation.subject().failure &&
                         measure_with_whole_tolerance(confirmation).failure;
  return confirmed ? judgement : Judgement{.applies = false};
}

const bool kRegistered = register_property({.name = "descent", .order = 60, .judge = judge});

}  // namespace
}  // namespace rankcheck
