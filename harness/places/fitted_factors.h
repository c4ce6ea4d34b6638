#pragma once

#include <functional>
#include <optional>

#include "harness/oracle/trial.h"

// Finding the constant by which something in a subject is off.
namespace rankcheck {

// What the wrong tensor would have to be multiplied by.
std::optional<double> factor_of_tensor(Trial& trial, const QuantityKey& key);

// The results of the subject when one site has a factor. Empty for a run that fails.
using WithFactor = std::function<std::optional<Quantities>(double factor)>;

// The factor there that makes all wrong tensors right at once, by the secant method.
std::optional<double> factor_at_site(Trial& trial, const WithFactor& with_factor);

}  // namespace rankcheck
