#pragma once

#include "harness/base/random.h"
#include "harness/plan/space.h"

namespace rankcheck {

// All return a case of the space.

// Changes one or a few aspects: a size, a dtype, a layout, a step.
Case change_case(const Space& space, const Case& test_case, Random& random);

// The same, or now and then a wholly new case.
Case mutate_case(const Space& space, const Case& test_case, Random& random);

// Takes some aspects from each.
Case cross_cases(const Space& space, const Case& test_case, const Case& other, Random& random);

}  // namespace rankcheck
