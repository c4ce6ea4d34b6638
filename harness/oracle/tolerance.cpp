#include "harness/oracle/tolerance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "harness/case/precision.h"
#include "harness/base/random.h"

namespace rankcheck {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kNoisyRuns = 12;
// Noise flips a tie only some of the time.
constexpr int kNoisyRunsWithKinks = 36;
constexpr double kOwnErrorMargin = 16;

double margin_for(Dtype dtype) {
  return dtype <= Dtype::float32 ? 128 : 16;
}

// float64 noise must be amplified, or float64 itself would round most of it away.
double amplitude_of(int run, Dtype dtype) {
  constexpr std::array kUsual{1.0, 1.0 / 64, 4.0};
  constexpr std::array kFloat64{256.0, 256.0, 2.0};
  return (dtype == Dtype::float64 ? kFloat64 : kUsual).at(run % kUsual.size());
}

double distance(const Quantity& expected, const Quantities& others) {
  const Quantity* other = others.find(expected.key);
  return other == nullptr ? kInfinity : max_difference(expected.value.data, other->value.data);
}

}  // namespace

Tolerance::Tolerance(const Reference& reference, Dtype dtype, std::uint64_t seed, bool exact_output)
    : reference_(&reference),
      dtype_(dtype),
      seed_(seed),
      exact_output_(exact_output),
      deviations_(reference.quantities().all.size()),
      admitted_(deviations_.size()) {}

std::size_t Tolerance::index_of(const Quantity& expected) const {
  return &expected - reference_->quantities().all.data();
}

double Tolerance::of(const Quantity& expected) const {
  if (exact_output_ && expected.key.kind == Kind::output) return 0;
  const Precision& precision = precision_of(dtype_);
  const std::size_t index = index_of(expected);
  return std::max(admitted_[index],
                  margin_for(dtype_) * (deviations_[index] + (precision.roundoff * expected.size) +
                                        precision.underflow));
}

bool Tolerance::is_vacuous(const Quantity& expected) const {
  // A tensor that should be zero, as a key's bias in attention, is measured against its peers.
  constexpr double kOfPeers = 1024;
  const std::size_t index = index_of(expected);
  if (expected.size == 0 && deviations_[index] == 0 && admitted_[index] == 0) return false;
  double peers = 0;
  for (const Quantity& other : reference_->quantities().all) {
    if (other.key.kind == expected.key.kind) peers = std::max(peers, other.size);
  }
  return of(expected) > std::max(expected.size / 4, peers / kOfPeers);
}

bool Tolerance::refine() {
  if (noisy_runs_ >= (has_kinks_ ? kNoisyRunsWithKinks : kNoisyRuns)) return false;
  const Noise noise{.dtype = dtype_,
                    .amplitude = amplitude_of(noisy_runs_, dtype_),
                    .seed = Random(seed_).at(noisy_runs_).next()};
  ++noisy_runs_;
  const Run run = reference_->rerun({.noise = noise});
  if (noisy_runs_ == 1 || obstacle_) obstacle_ = run.failure;
  has_kinks_ = has_kinks_ || run.ops.has_kinks;
  const Quantities noisy = reference_->quantities_of(run);
  const double jump = std::sqrt(precision_of(dtype_).roundoff);
  for (const Quantity& expected : reference_->quantities().all) {
    const double deviation = distance(expected, noisy);
    // A jump, as at a kink, is no smaller under weaker noise.
    const bool jumped = noise.amplitude > 1 && deviation > jump * expected.size;
    double& largest = deviations_[index_of(expected)];
    largest = std::max(largest, jumped ? deviation : deviation / noise.amplitude);
  }
  return true;
}

void Tolerance::admit(const Quantities& in_case_dtype, int world_size) {
  // A rank's share is up to W times the reduced result, and may overflow where that does not.
  const double overflows = precision_of(dtype_).largest / (4 * world_size);
  const bool all_are_finite = std::ranges::all_of(
      reference_->quantities().all,
      [&](const Quantity& expected) { return std::isfinite(distance(expected, in_case_dtype)); });
  for (const Quantity& expected : reference_->quantities().all) {
    admitted_[index_of(expected)] = all_are_finite && expected.size < overflows
                                        ? kOwnErrorMargin * distance(expected, in_case_dtype)
                                        : kInfinity;
  }
}

}  // namespace rankcheck
