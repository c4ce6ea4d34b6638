#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "harness/oracle/reference.h"

namespace rankcheck {

// How many roundoffs one rounding counts for.
double margin_for(Dtype dtype);

// How far each of the reference's quantities may be missed through rounding to one dtype. It starts
// at its least, and grows with each noisy run. See docs/tolerance.md.
class Tolerance {
 public:
  Tolerance(const Reference& reference, Dtype dtype, std::uint64_t seed, bool exact_output);

  [[nodiscard]] Dtype dtype() const { return dtype_; }
  [[nodiscard]] int noisy_runs() const { return noisy_runs_; }
  [[nodiscard]] bool has_kinks() const { return has_kinks_; }
  // What ended the latest noisy run, if none of them has completed.
  [[nodiscard]] const std::optional<Failure>& obstacle() const { return obstacle_; }

  // `expected` is one of the reference's own quantities, here and below.
  [[nodiscard]] double of(const Quantity& expected) const;
  // Whether a result with this error says next to nothing. One that the least tolerance admits is
  // right, however far noise has moved the reference, as it may at a tie.
  [[nodiscard]] bool is_vacuous(const Quantity& expected, double error) const;

  // Makes one more noisy run. False if all have been made.
  bool refine();
  // Admits what the reference itself gives in the case's dtype, with a margin.
  void admit(const Quantities& in_case_dtype, int world_size);
  // Makes one tolerance at least this wide.
  void allow(const Quantity& expected, double error);

 private:
  [[nodiscard]] double with_deviation(const Quantity& expected, double deviation) const;
  [[nodiscard]] std::size_t index_of(const Quantity& expected) const;

  const Reference* reference_;
  Dtype dtype_;
  std::uint64_t seed_;
  bool exact_output_;
  int noisy_runs_ = 0;
  bool has_kinks_ = false;
  std::optional<Failure> obstacle_;
  std::vector<double> deviations_;  // D
  std::vector<double> admitted_;
  std::map<Kind, double> sizes_of_peers_;
};

}  // namespace rankcheck
