#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/base/random.h"
#include "harness/oracle/trial.h"

// Finite differences of the reference's loss in the first step. See docs/tolerance.md.
namespace rankcheck {

struct Slope {
  double predicted = 0;  // By the subject's gradient.
  double measured = 0;
  double slack = 0;  // What rounding and curvature explain of their difference.

  [[nodiscard]] bool agrees() const;
};

// The inputs and parameters that have a gradient. A module's parameters count as one input.
std::vector<std::string> differentiable_inputs(Trial& trial);

// Directions have unit length, and are tangent to unit rows. Both are empty if there is none.
// An empty `input` stands for all of them.
NamedArrays gradient_direction(Trial& trial, const std::string& input = "");
NamedArrays random_direction(Trial& trial, const std::string& input, Random random);

class SlopeMeter {
 public:
  explicit SlopeMeter(Trial& trial);

  // Empty where finite differences cannot be trusted, as at a kink.
  [[nodiscard]] std::optional<Slope> along(const NamedArrays& direction) const;

 private:
  Trial& trial_;
  double centre_;    // The loss at the case's own values.
  double rounding_;  // Its float64 tolerance.
};

// The batch with `distance` times the direction added to its first step.
Batch moved(Batch batch, const NamedArrays& direction, double distance);

}  // namespace rankcheck
