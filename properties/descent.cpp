#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "harness/base/text.h"
#include "harness/case/edit.h"
#include "harness/case/precision.h"
#include "harness/oracle/property.h"
#include "harness/report/words/failures.h"
#include "properties/descent.h"
#include "properties/stops.h"

namespace rankcheck {
namespace {

using Inputs = std::vector<std::string>;

Judgement measure(Trial& trial, const Inputs& inputs, int step, HeldStops held = {}) {
  Judgement judgement{.applies = false};
  const SlopeMeter meter(trial, step, std::move(held));
  if (meter.breakage()) {
    judgement.obstacle = fmt::format("with every op in float64, which a slope needs, it {}",
                                     what_reference_does(*meter.breakage()));
    return judgement;
  }
  bool is_rough = false;
  const auto fails_along = [&](const std::string& input, const SharedArrays& direction) {
    const std::optional<Slope> slope = meter.along(direction);
    judgement.applies = judgement.applies || slope.has_value();
    is_rough = is_rough || (!slope && !direction.empty());
    if (!slope || slope->agrees()) return false;
    judgement.failure = {
        .evidence = WrongSlope{.predicted = slope->predicted, .measured = slope->measured},
        .tensor = input,
        .step = step};
    return true;
  };
  const Random random = Random(trial.test_case.seed).at("descent");
  // A later step costs all those before it, so its inputs are moved together first.
  const bool takes_all = inputs == differentiable_inputs(trial);
  if (step > 0 && !fails_along("", random_direction(trial, step, "", random.at(step)))) {
    return judgement;
  }
  // The gradient's own direction is blind to a gradient that is missing altogether.
  for (const std::string& input : inputs) {
    if (fails_along(input, random_direction(trial, step, input, random.at(input))))
      return judgement;
  }
  if (!takes_all || fails_along("", gradient_direction(trial, step))) {
    for (const std::string& input : inputs) {
      if (fails_along(input, gradient_direction(trial, step, input))) break;
    }
  }
  if (is_rough && !judgement.applies) {
    judgement.obstacle = "its loss is flat there, or has a kink or a jump";
  }
  return judgement;
}

bool has_any_gradient(Trial& trial) {
  return std::ranges::any_of(trial.got().all, [](const Quantity& each) {
    return each.key.kind == Kind::gradient && each.size > 0;
  });
}

Judgement without_stops(const Failure& breakage) {
  return {
      .applies = false,
      .obstacle = "in the run that looks for stop-gradients it " + what_reference_does(breakage)};
}

// Behind a straight-through estimator the loss is flat, and so agrees with a gradient that a cut
// has taken away altogether.
std::optional<Judgement> find_cut_behind_estimator(Trial& trial, Inputs inputs, int step) {
  std::erase_if(inputs, [&](const std::string& input) { return has_gradient(trial, step, input); });
  if (inputs.empty() || trial.subject().calls == 0) return std::nullopt;
  const Stops stops(trial, step);
  if (stops.breakage()) return without_stops(*stops.breakage());
  if (!stops.has_cuts() || stops.intended().empty()) return std::nullopt;
  Judgement judgement = measure(trial, inputs, step, stops.held(stops.intended()));
  return judgement.failure ? std::optional(std::move(judgement)) : std::nullopt;
}

Judgement measure_behind_stops(Trial& trial, const Inputs& inputs, int step) {
  Judgement plain = measure(trial, inputs, step);
  if (!plain.failure) return find_cut_behind_estimator(trial, inputs, step).value_or(plain);
  const Stops stops(trial, step);
  if (stops.breakage()) return without_stops(*stops.breakage());
  // A loss that is detached as a whole is no stop-gradient.
  const std::vector<Stops::Sites> candidates =
      has_any_gradient(trial) ? stops.candidates() : std::vector<Stops::Sites>();
  const auto measure_holding = [&](const Stops::Sites& sites) {
    Judgement judgement = measure(trial, inputs, step, stops.held(sites));
    if (judgement.applies && !judgement.failure) trial.notes.merge(stops.notes_on(sites));
    return judgement;
  };
  if (!candidates.empty()) {
    if (Judgement first = measure_holding(candidates.front()); !first.failure) return first;
  }
  trial.settle();
  plain = measure(trial, inputs, step);
  // With the likeliest stops held, what remains is the fault.
  std::optional<Judgement> remaining;
  for (std::size_t i = 0; plain.failure && i < candidates.size(); ++i) {
    Judgement judgement = measure_holding(candidates[i]);
    if (!judgement.failure && (judgement.applies || i == 0)) return judgement;
    if (!remaining) remaining = std::move(judgement);
  }
  return remaining.value_or(plain);
}

// A step's slope costs all the steps before it, so a long case has it measured in only a few.
std::vector<int> later_steps_to_measure(Trial& trial) {
  constexpr int kMostStepsInFull = 12;
  const int steps = static_cast<int>(trial.test_case.steps.size());
  if (steps <= kMostStepsInFull) {
    std::vector<int> all(steps - 1);
    std::iota(all.begin(), all.end(), 1);
    return all;
  }
  trial.notes.insert(fmt::format(
      "a case of over {} steps has its slope measured in the first three, the last and one between",
      kMostStepsInFull));
  const auto between = Random(trial.test_case.seed).at("slope's step").below(steps - 4);
  return {1, 2, 3 + static_cast<int>(between), steps - 1};
}

// The subject's gradient predicts how the reference's loss changes. No reference gradient is used,
// so this is what catches a wrong backward in a subject that is its own reference.
Judgement judge_descent(Trial& trial, bool thorough) {
  const bool has_trusted_gradient = trial.plan.reference_kind == Plan::Reference::family;
  // See judge_raw_gradients.
  const bool may_be_clipped = trial.plan.owns_steps() && !trial.plan.handling.has_raw_gradients;
  if ((has_trusted_gradient && !thorough) || trial.plan.has_known_wrong_value || may_be_clipped) {
    return {.applies = false};
  }
  const Inputs inputs = differentiable_inputs(trial);
  Judgement judgement = judge_slopes(trial, inputs, 0);
  if (has_trusted_gradient) {
    judgement.obstacle.reset();
    return judgement;
  }
  for (const int step : later_steps_to_measure(trial)) {
    if (judgement.failure) break;
    Judgement later = judge_slopes(trial, inputs, step);
    judgement.failure = std::move(later.failure);
    judgement.applies = judgement.applies || later.applies;
    if (!judgement.obstacle) judgement.obstacle = std::move(later.obstacle);
  }
  return judgement;
}

const bool kDescentRegistered =
    register_property({.name = "descent", .order = 60, .judge = judge_descent});

}  // namespace

Judgement judge_slopes(Trial& trial, const Inputs& inputs, int step) {
  // A 16-bit gradient is coarser than any fault that its slope could show. Its shadow's is not.
  const auto is_too_coarse = [&] { return is_half(trial.tolerance().dtype()); };
  if (inputs.empty() || is_too_coarse()) return {.applies = false};
  Judgement judgement = measure_behind_stops(trial, inputs, step);
  if (is_too_coarse()) return {.applies = false};
  if (!judgement.failure) return judgement;

  // At an exact tie two kinks can cancel, and autograd's choice there is no fault.
  Case generic = trial.test_case;
  set_gaussian_values(generic);
  if (generic == trial.test_case) return judgement;
  Trial confirmation(trial.plan, generic, trial.effort, trial.subject_options);
  const bool confirmed = !confirmation.discarded_because() && !confirmation.subject().failure &&
                         measure_behind_stops(confirmation, inputs, step).failure;
  return confirmed ? judgement : Judgement{.applies = false};
}

}  // namespace rankcheck
