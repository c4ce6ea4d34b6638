#include "harness/oracle/shadowing.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "harness/case/precision.h"

namespace rankcheck {
namespace {

// A path for a 16-bit dtype may use a cheaper formula. One that is within this share of the result,
// which is ten roundoffs in float16 and under three in bfloat16, is as good as the dtype.
double leeway_in(Dtype dtype) {
  if (!is_half(dtype)) return 0;
  return dtype == Dtype::float16 ? 0.005 : 0.01;
}

// A varied run moves a constant by half of what rounding may, and several may cancel.
constexpr double kConstantsMargin = 4;
// Each is one draw of how they might, and one alone is now and then far too small.
constexpr int kVariedRuns = 4;

// One that the reference has too explains no difference.
bool has_own_eps(Trial& trial) {
  RunOptions options = trial.subject_options;
  options.watch = true;
  return run_subject(trial.plan, trial.test_case, trial.batch, options).ops.epsilons !=
         trial.reference().rerun({.watch = true}).ops.epsilons;
}

Quantities quantities_of_subject(Trial& trial, const Plan& plan, int variation, bool drops_eps) {
  RunOptions options = trial.subject_options;
  options.variation = variation;
  options.drops_eps = drops_eps;
  const Run run = run_subject(plan, trial.test_case, trial.batch, options);
  return run.failure ? Quantities() : trial.reduce(run);
}

void allow_for_own_path(Trial& shadowed, Tolerance& tolerance) {
  const auto is_beyond = [&](const Comparison& each) {
    return std::isfinite(each.error) && each.error > tolerance.of(*each.expected);
  };
  const auto allow = [&](const auto& error_of) {
    for (const Comparison& each : shadowed.comparisons()) {
      if (is_beyond(each)) tolerance.allow(*each.expected, error_of(each));
    }
    return std::ranges::any_of(shadowed.comparisons(), is_beyond);
  };
  const double leeway = leeway_in(shadowed.test_case.dtype);
  if (!allow([&](const Comparison& each) { return leeway * each.expected->size; })) return;
  const bool drops_eps = has_own_eps(shadowed);
  for (int variation = 1; variation <= kVariedRuns; ++variation) {
    const Quantities varied = quantities_of_subject(shadowed, shadowed.plan, variation, drops_eps);
    if (!allow([&](const Comparison& each) {
          return kConstantsMargin * varied.distance_to(*each.got);
        })) {
      return;
    }
  }
  // The real run must bear the shadow out, by being nearer to it than the reference is.
  Plan as_written = shadowed.plan;
  as_written.handling.is_shadowed = false;
  const Quantities real = quantities_of_subject(shadowed, as_written, 0, false);
  allow([&](const Comparison& each) {
    const double rounding = real.distance_to(*each.got);
    return std::isfinite(rounding) ? rounding : 0;
  });
}

// A difference that one step is allowed goes on into the next ones, and grows as rounding does.
void allow_for_earlier_steps(Trial& shadowed, const Tolerance& for_rounding, Tolerance& tolerance) {
  std::vector<double> multiples(shadowed.test_case.steps.size());
  for (const Comparison& each : shadowed.comparisons()) {
    const double rounding = for_rounding.of(*each.expected);
    if (each.error <= rounding || !(each.error <= tolerance.of(*each.expected))) continue;
    double& multiple = multiples[each.expected->key.step];
    multiple = std::max(multiple, each.error / rounding);
  }
  for (const Comparison& each : shadowed.comparisons()) {
    const int step = each.expected->key.step;
    if (step == 0 || each.error <= tolerance.of(*each.expected)) continue;
    const double multiple = std::ranges::max(std::span(multiples).first(step));
    tolerance.allow(*each.expected, kConstantsMargin * multiple * for_rounding.of(*each.expected));
  }
}

}  // namespace

std::shared_ptr<Trial> shadow_of(const Trial& trial) {
  Plan plan = trial.plan;
  plan.handling.is_shadowed = true;
  plan.real_world = nullptr;
  return make_trial(std::move(plan), trial.test_case, trial.effort, trial.subject_options);
}

bool needs_shadow_for_logic(Trial& trial) {
  const Plan& plan = trial.plan;
  if (plan.handling.is_shadowed || !is_half(trial.tolerance().dtype())) return false;
  return !is_half(computing_dtype(trial.test_case)) ||
         std::ranges::all_of(plan.space.dtypes, is_half);
}

bool may_hide_other_path(Trial& trial, bool thorough) {
  const double leeway = leeway_in(trial.test_case.dtype);
  return leeway > 0 && std::ranges::any_of(trial.comparisons(), [&](const Comparison& each) {
           const Array& expected = each.expected->value;
           if (!(each.error > leeway * each.expected->size)) return false;
           return thorough || !same_shape(each.got->value, expected) ||
                  std::abs((dot(each.got->value, expected) / dot(expected, expected)) - 1) > leeway;
         });
}

void allow_for_other_constants(Trial& shadowed, Tolerance& tolerance) {
  const Tolerance for_rounding = tolerance;
  allow_for_own_path(shadowed, tolerance);
  allow_for_earlier_steps(shadowed, for_rounding, tolerance);
}

}  // namespace rankcheck
