#pragma once

#include "harness/plan/space.h"

namespace rankcheck {

// Fills in what a case from a file leaves out. Throws UsageError if it is not a case of the
// space's signature. It need not lie within the space's ranges.
Case completed(Case test_case, const Space& space);

// Whether listed numbers are ones that the input can hold: no unit row of zeros, no label beyond
// the classes, nothing outside a shared input's bounds.
bool numbers_fit(const Input& input, const Case& test_case, const std::vector<double>& numbers);

}  // namespace rankcheck
