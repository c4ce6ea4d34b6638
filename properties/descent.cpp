#include <fmt/format.h>

#include <algorithm>

#include "harness/base/text.h"
#include "harness/case/edit.h"
#include "harness/case/precision.h"
#include "harness/oracle/property.h"
#include "properties/descent.h"
#include "properties/slope.h"

namespace rankcheck {
namespace {

Failure failure_of(const std::string& input, const Slope& slope) {
  return {.evidence = WrongSlope{.predicted = slope.predicted, .measured = slope.measured},
          .tensor = input};
}

Judgement measure(Trial& trial, const std::vector<std::string>& inputs) {
  Judgement judgement{.applies = false};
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
  const bool takes_all = inputs == differentiable_inputs(trial);
  if (takes_all && !fails_along("", gradient_direction(trial))) return judgement;
  for (const std::string& input : inputs) {
    const std::optional<Slope> slope = meter.along(gradient_direction(trial, input));
    if (slope && !slope->agrees()) return {.failure = failure_of(input, *slope)};
  }
  return judgement;
}

Judgement measure_with_whole_tolerance(Trial& trial, const std::vector<std::string>& inputs) {
  Judgement first = measure(trial, inputs);
  if (!first.failure) return first;
  trial.settle();
  return measure(trial, inputs);
}

// The subject's gradient predicts how the reference's loss changes. No reference gradient is used,
// so this is what catches a wrong backward in a subject that is its own reference.
Judgement judge(Trial& trial, bool thorough) {
  const bool has_trusted_gradient = trial.plan.reference_kind == Plan::Reference::family;
  if ((has_trusted_gradient && !thorough) || trial.plan.has_known_wrong_value) {
    return {.applies = false};
  }
  return judge_slopes(trial, differentiable_inputs(trial));
}

const bool kRegistered = register_property({.name = "descent", .order = 60, .judge = judge});

}  // namespace

Judgement judge_slopes(Trial& trial, const std::vector<std::string>& inputs) {
  // A 16-bit gradient is coarser than any fault that its slope could show.
  if (is_half(computing_dtype(trial.test_case))) return {.applies = false};
  Judgement judgement = measure_with_whole_tolerance(trial, inputs);
  if (!judgement.failure) return judgement;

  // At an exact tie two kinks can cancel, and autograd's choice there is no fault.
  Case generic = trial.test_case;
  set_gaussian_values(generic);
  if (generic == trial.test_case) return judgement;
  Trial confirmation(trial.plan, generic, trial.effort, trial.subject_options);
  const bool confirmed = !confirmation.discarded_because() && !confirmation.subject().failure &&
                         measure_with_whole_tolerance(confirmation, inputs).failure;
  return confirmed ? judgement : Judgement{.applies = false};
}
}  // namespace rankcheck
