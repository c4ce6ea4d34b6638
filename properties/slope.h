#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/base/random.h"
#include "harness/oracle/trial.h"

// Finite differences of the reference's loss in one step. See docs/tolerance.md.
namespace rankcheck {

struct Slope {
  double predicted = 0;  // By the subject's gradient.
  double measured = 0;
  double slack = 0;               // What rounding and curvature explain of their difference.
  double slack_of_predicted = 0;  // The part of that which is the gradient's own rounding.

  [[nodiscard]] bool agrees() const;
};

using HeldStops = decltype(RunOptions::held);

// The inputs and parameters that have a gradient. A module's parameters count as one input.
std::vector<std::string> differentiable_inputs(Trial& trial);

// Whether any element of the input's gradient is other than zero.
bool has_gradient(Trial& trial, int step, const std::string& input);

// Directions have unit length, and are tangent to unit rows. Both are empty if there is none.
// An empty `input` stands for all of them.
SharedArrays gradient_direction(Trial& trial, int step, const std::string& input = "");
SharedArrays random_direction(Trial& trial, int step, const std::string& input, Random random);

// The run whose loss slopes are measured on. It ends after the step's forward pass.
Run run_for_slope(Trial& trial, int step, const Batch& batch, RunOptions options);

class SlopeMeter {
 public:
  SlopeMeter(Trial& trial, int step, HeldStops held = {});

  // Set if the loss cannot be computed at all in the way that this needs.
  [[nodiscard]] const std::optional<Failure>& breakage() const { return breakage_; }
  // Empty where finite differences cannot be trusted, as at a kink.
  [[nodiscard]] std::optional<Slope> along(const SharedArrays& direction) const;

 private:
  void fit_factor();
  [[nodiscard]] double loss_in(const Run& run) const;
  [[nodiscard]] double loss_on(const Batch& batch, const std::optional<Noise>& noise = {}) const;

  Trial& trial_;
  int step_;
  HeldStops held_;
  std::optional<Failure> breakage_;
  double centre_ = 0;    // The loss at the case's own values.
  double rounding_ = 0;  // Its float64 tolerance.
  // What raw gradients are multiplied by, and how far that may be off, as a share.
  double factor_ = 1;
  double factor_error_ = 0;
};

// The batch with `distance` times the direction added to that step's inputs and parameters.
Batch moved(Batch batch, int step, const SharedArrays& direction, double distance);

}  // namespace rankcheck
