#include "harness/places/fitted_factors.h"

#include <fmt/format.h>

#include <cmath>

#include "harness/case/precision.h"

namespace rankcheck {
namespace {

// The nearest number that is short to write, or whose inverse is.
std::optional<double> as_printed(double factor, const Trial& trial) {
  if (!std::isnormal(factor)) return std::nullopt;
  const int digits = is_half(computing_dtype(trial.test_case)) ? 3 : 6;
  const auto rounded = [&](double each) { return std::stod(fmt::format("{:.{}g}", each, digits)); };
  const double plain = rounded(factor);
  const double by_inverse = 1 / rounded(1 / factor);
  return std::abs(by_inverse - factor) < std::abs(plain - factor) ? by_inverse : plain;
}

// How far the tensors that are wrong in the trial are off in `got`, each against its own size.
std::optional<Array> errors_in(const Quantities& got, Trial& trial) {
  Array errors;
  for (const Comparison& each : trial.mismatches()) {
    const Quantity* own = got.counterpart_of(*each.got);
    if (own == nullptr || !same_shape(own->value, each.expected->value)) return std::nullopt;
    const double size = std::max(each.expected->size, each.got->size);
    for (std::size_t i = 0; i < own->value->data.size(); ++i) {
      errors.data.push_back((own->value->data[i] - each.expected->value->data[i]) / size);
    }
  }
  return all_finite(errors) ? std::optional(errors) : std::nullopt;
}

}  // namespace

std::optional<double> factor_of_tensor(Trial& trial, const QuantityKey& key) {
  for (const Comparison& each : trial.mismatches()) {
    const Array& got = each.got->value;
    if (each.expected->key == key && same_shape(got, each.expected->value)) {
      return as_printed(dot(each.expected->value, got) / dot(got, got), trial);
    }
  }
  return std::nullopt;
}

std::optional<double> factor_at_site(Trial& trial, const WithFactor& with_factor) {
  constexpr int kSteps = 4;
  constexpr double kFirstStep = 1.0 / 64;
  // A step at the right site leaves a few percent of the error, and at another nearly all.
  constexpr double kMostLeft = 0.5;
  std::optional<Array> errors = errors_in(trial.got(), trial);
  double factor = 1;
  double next = 1 + kFirstStep;
  for (int step = 0; errors && step < kSteps && next != factor; ++step) {
    const std::optional<Quantities> got = with_factor(next);
    const std::optional<Array> after = got ? errors_in(*got, trial) : std::nullopt;
    if (!after) return std::nullopt;
    Array slope = *after;
    add_scaled(slope, *errors, -1);
    const double share = -dot(*after, slope) / dot(slope, slope);
    Array left = *after;
    add_scaled(left, slope, share);
    if (step == 0 && !(max_abs(left) <= kMostLeft * max_abs(*errors))) return std::nullopt;
    if (!std::isfinite(share)) break;
    const double last_step = next - factor;
    factor = next;
    next += share * last_step;
    errors = after;
  }
  return errors ? as_printed(next, trial) : std::nullopt;
}

}  // namespace rankcheck
