#include "harness/oracle/tolerance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "harness/base/random.h"
#include "harness/case/precision.h"

namespace rankcheck {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Each run is one draw of how rounding might fall. The largest of twelve, four at each amplitude,
// is seldom below a typical draw, and the margin covers the rest.
constexpr int kNoisyRuns = 12;
// Noise flips a tie only about half of the time, and a case may have several.
constexpr int kNoisyRunsWithKinks = 36;
// The reference's own error in a low dtype is a single sample, and a correct subject that sums in
// another order draws another.
constexpr double kOwnErrorMargin = 16;

// Deviations are divided by the amplitude. Weak noise shows slopes that stronger noise would step
// over, and strong noise reaches ties that lie a few roundoffs away. float64 noise must be
// amplified, or float64 itself would round most of it away.
double amplitude_of(int run, Dtype dtype) {
  constexpr std::array kUsual{1.0, 1.0 / 64, 4.0};
  constexpr std::array kFloat64{256.0, 256.0, 2.0};
  return (dtype == Dtype::float64 ? kFloat64 : kUsual).at(run % kUsual.size());
}

// What a tensor that should be zero is measured against. If all of its kind should be, as a running
// mean of centred rows that is the only buffer, the results and gradients stand in for them.
std::map<Kind, double> sizes_of_peers(const Quantities& quantities) {
  constexpr double kMereRounding = 0x1p-20;
  const auto is_main = [](Kind kind) {
    return kind == Kind::loss || kind == Kind::output || kind == Kind::gradient;
  };
  std::map<Kind, double> sizes;
  double largest_main = 0;
  for (const Quantity& each : quantities.all) {
    sizes[each.key.kind] = std::max(sizes[each.key.kind], each.size);
    if (is_main(each.key.kind)) largest_main = std::max(largest_main, each.size);
  }
  for (auto& [kind, size] : sizes) {
    if (!is_main(kind) && size < kMereRounding * largest_main) size = largest_main;
  }
  return sizes;
}

}  // namespace

// Noise is drawn at random, while real rounding errors can all fall one way, as in a sum of equal
// terms. Wide dtypes can afford a large margin for that: in float32 it is still below 0.001%. In
// the 16-bit ones it would exceed the result itself.
double margin_for(Dtype dtype) {
  return is_half(dtype) ? 16 : 128;
}

Tolerance::Tolerance(const Reference& reference, Dtype dtype, std::uint64_t seed, bool exact_output)
    : reference_(&reference),
      dtype_(dtype),
      seed_(seed),
      exact_output_(exact_output),
      deviations_(reference.quantities().all.size()),
      admitted_(deviations_.size()),
      sizes_of_peers_(sizes_of_peers(reference.quantities())) {}

std::size_t Tolerance::index_of(const Quantity& expected) const {
  return &expected - reference_->quantities().all.data();
}

double Tolerance::with_deviation(const Quantity& expected, double deviation) const {
  const Precision& precision = precision_of(dtype_);
  return margin_for(dtype_) *
         (deviation + (precision.roundoff * expected.size) + precision.underflow);
}

double Tolerance::of(const Quantity& expected) const {
  if (exact_output_ && expected.key.kind == Kind::output) return 0;
  const std::size_t index = index_of(expected);
  return std::max(admitted_[index], with_deviation(expected, deviations_[index]));
}

bool Tolerance::is_vacuous(const Quantity& expected, double error) const {
  // A tolerance of over a quarter of a tensor could hide the mildest usual fault, a factor such as
  // (W-1)/W. A tensor that should be zero, as a key's bias in attention, has no size of its own,
  // and counts as checked if it is held to a thousandth of its peers.
  constexpr double kOfPeers = 1024;
  const std::size_t index = index_of(expected);
  if (expected.size == 0 && (error == 0 || (deviations_[index] == 0 && admitted_[index] == 0))) {
    return false;
  }
  const double least = std::min(of(expected), with_deviation(expected, 0));
  const double needed = error <= least ? least : of(expected);
  const double peers = sizes_of_peers_.at(expected.key.kind);
  return needed > std::max(expected.size / 4, peers / kOfPeers);
}

bool Tolerance::refine() {
  if (noisy_runs_ >= (has_kinks_ ? kNoisyRunsWithKinks : kNoisyRuns)) return false;
  const Noise noise{.dtype = dtype_,
                    .amplitude = amplitude_of(noisy_runs_, dtype_),
                    .seed = Random(seed_).at(noisy_runs_).next(),
                    .on_inputs = has_kinks_};
  ++noisy_runs_;
  const Run run = reference_->rerun({.noise = noise});
  if (noisy_runs_ == 1 || obstacle_) obstacle_ = run.failure;
  has_kinks_ = has_kinks_ || run.ops.has_kinks;
  const Quantities noisy = reference_->quantities_of(run);
  // Smooth code moves by a few roundoffs. Halfway from there to 1, on a log scale, it has jumped.
  const double jump = std::sqrt(precision_of(dtype_).roundoff);
  for (const Quantity& expected : reference_->quantities().all) {
    const double deviation = noisy.distance_to(expected);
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
      [&](const Quantity& expected) { return std::isfinite(in_case_dtype.distance_to(expected)); });
  for (const Quantity& expected : reference_->quantities().all) {
    allow(expected, all_are_finite && expected.size < overflows
                        ? kOwnErrorMargin * in_case_dtype.distance_to(expected)
                        : kInfinity);
  }
}

void Tolerance::allow(const Quantity& expected, double error) {
  double& admitted = admitted_[index_of(expected)];
  admitted = std::max(admitted, error);
}

}  // namespace rankcheck
