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
std::vector<Comparison> gradients_of(Trial& trial, const std::string& input) {
  std::vector<Comparison> gradients = trial.comparisons();
  std::erase_if(gradients, [&](const Comparison& each) {
    const QuantityKey& key = each.expected->key;
    return key.kind != Kind::gradient || key.step > 0 || each.got->rank.value_or(0) > 0 ||
           (!input.empty() && input != key.name && input != input_of(trial.plan, key.name));
  });
  return gradients;
}

NamedArrays normalised(NamedArrays direction, double least_length) {
  double squares = 0;
  for (const auto& [name, part] : direction) squares += dot(part, part);
  if (!std::isfinite(squares) || std::sqrt(squares) <= least_length) return {};
  for (auto& [name, part] : direction) scale(part, 1 / std::sqrt(squares));
  return direction;
}

// Every op in float64, since a cast to float32 would drown the differences. Where the
// subject's loss is known to be another than the reference's, that is the one to follow.
double reference_loss(Trial& trial, const Batch& batch, const std::optional<Noise>& noise = {}) {
  Case first_step = trial.test_case;
  first_step.steps.resize(1);
  // The subject would otherwise be given the moved inputs rounded back to the case's dtype.
  set_dtype(first_step, Dtype::float64);
  const bool own = trial.plan.has_known_wrong_value;
  const Run run =
      (own ? run_subject : run_reference)(trial.plan, first_step, batch,
                                          {.forward_only = true,
                                           .widen = true,
                                           .noise = noise,
                                           .draws_of = own ? nullptr : &trial.reference().run(),
                                           .reading = trial.subject_options.reading});
  if (run.failure) return std::nan("");
  double total = 0;
  for (const RankRecord& rank : run.ranks) total += loss_of(rank.steps.front());
  const Contract contract(trial.plan, first_step, own ? Side::subject : Side::reference);
  return total / contract.term_rule(kLoss, 0).divisor;
}

double rounding_of_loss(Trial& trial, double loss) {
  // As for float64's tolerance.
  constexpr double kAmplitude = 256;
  constexpr double kMargin = 128;
  const Noise noise{.amplitude = kAmplitude, .seed = trial.test_case.seed};
  const double deviation = std::abs(reference_loss(trial, trial.batch, noise) - loss) / kAmplitude;
  return kMargin * (deviation + (precision_of(Dtype::float64).roundoff * std::abs(loss)));
}

}  // namespace

bool Slope::agrees() const {
  return std::abs(measured - predicted) <=
         (kAgreement * std::max(std::abs(measured), std::abs(predicted))) + slack;
}

std::vector<std::string> differentiable_inputs(Trial& trial) {
  std::vector<std::string> inputs;
  for (const Comparison& gradient : gradients_of(trial, "")) {
    const std::string input = input_of(trial.plan, gradient.expected->key.name);
    if (!has_item(inputs, input)) inputs.push_back(input);
  }
  return inputs;
}

NamedArrays gradient_direction(Trial& trial, const std::string& input) {
  NamedArrays direction;
  double rounding = 0;
  for (const Comparison& gradient : gradients_of(trial, input)) {
    direction[gradient.expected->key.name] = gradient.got->value;
    rounding = std::hypot(rounding, std::sqrt(gradient.got->value.data.size()) *
                                        trial.tolerance().of(*gradient.expected));
  }
  return normalised(std::move(direction), 4 * rounding);
}

NamedArrays random_direction(Trial& trial, const std::string& input, Random random) {
  constexpr double kNoTangent = 1e-6;  // A unit row of one element has none.
  NamedArrays direction;
  for (const Comparison& gradient : gradients_of(trial, input)) {
    Array& part = direction[gradient.expected->key.name] = gradient.expected->value;
    for (double& element : part.data) element = random.symmetric();
  }
  for (const Input& each : trial.plan.signature().inputs) {
    if (!each.unit || !direction.contains(each.name)) continue;
    remove_radial_part(direction[each.name], trial.batch.steps.front().inputs.at(each.name));
  }
  return normalised(std::move(direction), kNoTangent);
}

Batch moved(Batch batch, const NamedArrays& direction, double distance) {
  NamedArrays& inputs = batch.steps.front().inputs;
  for (const auto& [name, part] : direction) {
    add_scaled(inputs.contains(name) ? inputs[name] : batch.parameters.at(name), part, distance);
  }
  return batch;
}

SlopeMeter::SlopeMeter(Trial& trial)
    : trial_(trial),
      centre_(reference_loss(trial, trial.batch)),
      rounding_(rounding_of_loss(trial, centre_)) {}

std::optional<Slope> SlopeMeter::along(const NamedArrays& direction) const {
  if (direction.empty()) return std::nullopt;
  Slope slope;
  for (const Comparison& gradient : gradients_of(trial_, "")) {
    const auto part = direction.find(gradient.expected->key.name);
    if (part == direction.end()) continue;
    slope.predicted += dot(gradient.got->value, part->second);
    for (const double element : part->second.data) {
      slope.slack += std::abs(element) * trial_.tolerance().of(*gradient.expected);
    }
  }
  // Long enough for rounding to be small, and no longer than where curvature takes over from it.
  const double blur = rounding_ / (std::abs(slope.predicted) + std::numeric_limits<double>::min());
  const double step =
      std::clamp(std::max(kStepOverRounding * blur, std::sqrt(blur)), kShortestStep, kLongestStep);
  const auto one_sided = [&](double distance) {
    return (reference_loss(trial_, moved(trial_.batch, direction, distance)) - centre_) / distance;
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
