#pragma once

#include "harness/plan/plan.h"
#include "harness/world/run.h"

namespace rankcheck {

// The usual hand-written test, for comparison: two ranks, one fixed shape in float32, and rank 0's
// gradients at rtol 1e-3.
bool passes_fixed_test(const Plan& plan, const RunOptions& options = {});

}  // namespace rankcheck
