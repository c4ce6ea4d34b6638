#pragma once

#include <cstdint>
#include <vector>
#include "harness/oracle/outcome.h"
#include "harness/plan/plan.h"

namespace rankcheck {

// Something that a case made happen, as a number below kFeatureCount. A case that has a new one is
// kept, and mutated further. Those of compiled code are valid in this process and its forks.
using Feature = std::uint32_t;
using Features = std::vector<Feature>;

inline constexpr Feature kFeatureCount = 1 << 18;

// The others are too many, or too much a matter of luck, to keep a file for.
inline bool is_worth_a_file(Feature feature) {
  return feature % 2 == 0;
}

// A block of the subject's code, or the site of an op.
inline bool is_place(Feature feature) {
  return feature % 4 == 0;
}

struct Observation {
  Outcome outcome;
  Features features;  // Sorted. None for a case that fails or is discarded.
};

Observation observe(const Plan& plan, const Case& test_case, const Question& question);

}  // namespace rankcheck
