#pragma once

#include <string>

#include "harness/plan/plan.h"

// The divisors that make a distributed result comparable with a single-device one. See
// docs/families.md. `of_reference` says which of the two the result is.
namespace rankcheck {

// For the sum over ranks of a loss.
double rank_divisor(const Plan& plan, const Case& test_case, bool of_reference);

// The factor that `scales` declares for a loss term or a gradient, or `otherwise`.
double intended_factor(const Plan& plan, const Case& test_case, bool of_reference,
                       const std::string& tensor, int step, double otherwise = 1);

// For the sum over ranks of a gradient; or, if DDP has `averaged` it, for each rank's.
double gradient_divisor(const Plan& plan, const Case& test_case, bool of_reference, bool averaged,
                        const std::string& tensor, int step);

}  // namespace rankcheck
