#pragma once

#include <vector>

#include "harness/places/departure.h"

namespace rankcheck {

// The repairs to try for a failure, the likeliest first. Each is one change, or the same change at
// several sites. `factor` is what the wrong tensor would have to be multiplied by, if that is
// known.
std::vector<Repair> candidates_for(const Case& test_case, const Failure& failure,
                                   const Departure& departure, std::optional<double> factor);

}  // namespace rankcheck
