#include "properties/slope.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/base/text.h"
#include "harness/case/edit.h"
#include "harness/case/precision.h"
#include "harness/contract/contract.h"

namespace rankcheck {
namespace {

// Below the square root of float64's roundoff, a difference is mostly rounding. Above the longest
// step, the curvature of a loss at a logit scale of 100 would reach kAgreement.
constexpr double kShortestStep = 0x1p-26;
constexpr double kLongestStep = 0x1p-12;
// The loss should move by this many times its own rounding.
constexpr double kStepOverRounding = 256;
// Differences that disagree among themselves by more than this share have crossed a kink.
constexpr double kSmooth = 0.01;
// Kernels and custom backward passes may approximate a derivative, or leave an eps out of it.
constexpr double kAgreement = 1e-4;
// Their disagreement is one sample of their error.
constexpr double kRoughnessMargin = 4;

std::string input_of(const Plan& plan, const std::string& tensor) {
  for (const Input& input : plan.signature().inputs) {
    if (input.kind == Input::Kind::module && tensor.starts_with(input.name + ".")) {
      return input.name;
    }
  }
  return tensor;
}

// Of a parameter inside DDP, rank 0's.
std::vector<Comparison> gradients_of(Trial& trial, int step, const std::string& input) {
  std::vector<Comparison> gradients = trial.comparisons();
  std::erase_if(gradients, [&](const Comparison& each) {
    const QuantityKey& key = each.expected->key;
    return key.kind != Kind::gradient || key.step != step || each.got->rank.value_or(0) > 0 ||
           (!input.empty() && input != key.name && input != input_of(trial.plan, key.name));
  });
  return gradients;
}

SharedArrays normalised(NamedArrays direction, double least_length) {
  double squares = 0;
  for (const auto& [name, part] : direction) squares += dot(part, part);
  if (!std::isfinite(squares) || std::sqrt(squares) <= least_length) return {};
  for (auto& [name, part] : direction) scale(part, 1 / std::sqrt(squares));
  return {std::move_iterator(direction.begin()), std::move_iterator(direction.end())};
}

}  // namespace

bool Slope::agrees() const {
  return std::abs(measured - predicted) <=
         (kAgreement * std::max(std::abs(measured), std::abs(predicted))) + slack;
}

std::vector<std::string> differentiable_inputs(Trial& trial) {
  std::vector<std::string> inputs;
  for (const Comparison& gradient : gradients_of(trial, 0, "")) {
    const std::string input = input_of(trial.plan, gradient.expected->key.name);
    if (!has_item(inputs, input)) inputs.push_back(input);
  }
  return inputs;
}

bool has_gradient(Trial& trial, int step, const std::string& input) {
  return std::ranges::any_of(gradients_of(trial, step, input),
                             [](const Comparison& each) { return each.got->size > 0; });
}

SharedArrays gradient_direction(Trial& trial, int step, const std::string& input) {
  NamedArrays direction;
  double rounding = 0;
  for (const Comparison& gradient : gradients_of(trial, step, input)) {
    direction[gradient.expected->key.name] = gradient.got->value;
    rounding = std::hypot(rounding, std::sqrt(gradient.got->value->data.size()) *
                                        trial.tolerance().of(*gradient.expected));
  }
  return normalised(std::move(direction), 4 * rounding);
}

SharedArrays random_direction(Trial& trial, int step, const std::string& input, Random random) {
  constexpr double kNoTangent = 1e-6;  // A unit row of one element has none.
  NamedArrays direction;
  for (const Comparison& gradient : gradients_of(trial, step, input)) {
    Array& part = direction[gradient.expected->key.name] = gradient.expected->value;
    for (double& element : part.data) element = random.symmetric();
  }
  for (const Input& each : trial.plan.signature().inputs) {
    if (!each.unit || !direction.contains(each.name)) continue;
    remove_radial_part(direction[each.name], trial.batch.steps[step].inputs.at(each.name));
  }
  return normalised(std::move(direction), kNoTangent);
}

Batch moved(Batch batch, int step, const SharedArrays& direction, double distance) {
  Batch::StepInputs& own = batch.steps[step];
  for (const auto& [name, part] : direction) {
    if (own.inputs.contains(name)) {
      add_scaled(own.inputs[name], part, distance);
    } else {
      own.shifts[name] = part;
    }
  }
  own.shifted_by = distance;
  return batch;
}

// Every op is in float64, since a cast to float32 would drown the differences. Where the subject's
// loss is known to be another than the reference's, that is the one to follow.
Run run_for_slope(Trial& trial, int step, const Batch& batch, RunOptions options) {
  Case so_far = trial.test_case;
  so_far.steps.resize(step + 1);
  options.forward_only = options.widen = true;
  options.reading = trial.subject_options.reading;
  if (!trial.plan.has_known_wrong_value) {
    options.draws_of = &trial.reference().run();
    options.parallelizes = trial.reference().parallelizes();
    Run run = run_reference(trial.plan, so_far, batch, options);
    if (!run.failure) return run;
    // It may insist on its own dtypes. Its ops then show which rounding to allow for.
    options.widen = false;
    options.watch = true;
    Run as_written = run_reference(trial.plan, so_far, batch, options);
    return as_written.failure || std::ranges::any_of(as_written.ops.dtypes, is_half) ? run
                                                                                     : as_written;
  }
  // The subject would otherwise be given the moved inputs rounded back to the case's dtype.
  set_dtype(so_far, Dtype::float64);
  Plan unshadowed = trial.plan;
  unshadowed.handling.is_shadowed = false;
  return run_subject(unshadowed, so_far, batch, options);
}

SlopeMeter::SlopeMeter(Trial& trial, int step, HeldStops held)
    : trial_(trial), step_(step), held_(std::move(held)) {
  const Run centre = run_for_slope(trial, step, trial.batch, {.held = held_});
  breakage_ = centre.failure;
  centre_ = loss_in(centre);
  if (breakage_) return;
  // As for float64's tolerance.
  constexpr double kAmplitude = 256;
  const Dtype dtype = centre.ops.dtypes.contains(Dtype::float32) ? Dtype::float32 : Dtype::float64;
  const Noise noise{.dtype = dtype,
                    .amplitude = dtype == Dtype::float64 ? kAmplitude : 1,
                    .seed = trial.test_case.seed};
  double deviation = std::abs(loss_on(trial.batch, noise) - centre_) / noise.amplitude;
  // Noise may trip a check for exact equality, which a moved input passes.
  if (std::isnan(deviation)) deviation = 0;
  rounding_ = margin_for(dtype) * (deviation + (precision_of(dtype).roundoff * std::abs(centre_)));
  if (trial.plan.handling.has_raw_gradients) fit_factor();
}

// Twice, since the length of a step follows from the slope that is predicted.
void SlopeMeter::fit_factor() {
  const SharedArrays direction = gradient_direction(trial_, step_);
  for (int turn = 0; turn < 2; ++turn) {
    factor_error_ = 0;
    const std::optional<Slope> slope = along(direction);
    if (!slope || !(slope->measured > 0) || slope->agrees()) return;
    factor_ *= slope->measured / slope->predicted;
    factor_error_ = slope->slack / slope->measured;
  }
}

double SlopeMeter::loss_in(const Run& run) const {
  if (run.failure) return std::nan("");
  std::vector<double> losses;
  losses.reserve(run.ranks.size());
  for (const RankRecord& rank : run.ranks) losses.push_back(loss_of(rank.steps.back()));
  return Contract(trial_.plan, trial_.test_case,
                  trial_.plan.has_known_wrong_value ? Side::subject : Side::reference)
      .objective(losses, step_);
}

double SlopeMeter::loss_on(const Batch& batch, const std::optional<Noise>& noise) const {
  return loss_in(run_for_slope(trial_, step_, batch, {.held = held_, .noise = noise}));
}

std::optional<Slope> SlopeMeter::along(const SharedArrays& direction) const {
  if (direction.empty() || breakage_) return std::nullopt;
  Slope slope;
  for (const Comparison& gradient : gradients_of(trial_, step_, "")) {
    const auto part = direction.find(gradient.expected->key.name);
    if (part == direction.end()) continue;
    slope.predicted += dot(gradient.got->value, part->second);
    for (const double element : part->second->data) {
      slope.slack += std::abs(element) * trial_.tolerance().of(*gradient.expected);
    }
  }
  slope.predicted *= factor_;
  slope.slack = (slope.slack * factor_) + (factor_error_ * std::abs(slope.predicted));
  slope.slack_of_predicted = slope.slack;
  // Long enough for rounding to be small, and no longer than where curvature takes over from it.
  const double blur = rounding_ / (std::abs(slope.predicted) + std::numeric_limits<double>::min());
  const double step =
      std::clamp(std::max(kStepOverRounding * blur, std::sqrt(blur)), kShortestStep, kLongestStep);
  const auto one_sided = [&](double distance) {
    return (loss_on(moved(trial_.batch, step_, direction, distance)) - centre_) / distance;
  };
  const double forward = one_sided(step);
  const double backward = one_sided(-step);
  slope.measured = (forward + backward) / 2;
  slope.slack += rounding_ / step;
  if (!std::isfinite(slope.measured + slope.slack)) return std::nullopt;
  if (slope.agrees()) return slope;
  const double wider = (one_sided(4 * step) + one_sided(-4 * step)) / 2;
  const double roughness = std::max(std::abs(forward - backward), std::abs(wider - slope.measured));
  const double size = std::max(std::abs(slope.measured), std::abs(slope.predicted));
  slope.slack += kRoughnessMargin * roughness;
  return roughness <= kSmooth * size ? std::optional(slope) : std::nullopt;
}

}  // namespace rankcheck
