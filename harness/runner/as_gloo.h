#pragma once

#include "harness/plan/plan.h"
#include "harness/runner/progress.h"
#include "rankcheck/check.h"

namespace rankcheck {

// Without --like, the simulator answers to NCCL's name. A subject that has passed so, and whose
// path may depend on the backend, is also tried as Gloo. What goes wrong then is added as a
// warning.
void also_try_as_gloo(const Plan& plan, Settings settings, const Progress& progress,
                      SubjectResult& result);

}  // namespace rankcheck
