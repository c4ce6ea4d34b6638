#pragma once

#include <string>

#include "rankcheck/result.h"

// The parts of a finding, as text.
namespace rankcheck {

// "2 ranks, 1 row each, d=2, scale 1, float64", and whatever else is not at its plainest.
std::string describe(const Case& test_case);
// "6 ranks, 42 rows, d=37"
std::string describe_size(const Case& test_case);

std::string draw(const Exhibit& exhibit);
std::string draw(const PairMap& map);

}  // namespace rankcheck
