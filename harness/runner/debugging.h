#pragma once

#include "harness/plan/plan.h"
#include "harness/plan/runtime.h"
#include "harness/record/failure.h"
#include "rankcheck/result.h"

namespace rankcheck {

// Where to stop for a failure: at its exception, at its call, at the first of its finding's
// places, or else at the subject's start. Without `rank`, on the rank that shows it.
DebugRequest stop_for(const std::optional<Failure>& failure, const std::vector<Place>& places,
                      std::optional<int> rank);

// Runs the subject once on the simulator, with this process's terminal and no time limit. The plan
// must have a runtime.
void run_in_debugger(const Plan& plan, const Case& test_case, const DebugRequest& request);

}  // namespace rankcheck
