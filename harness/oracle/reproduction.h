#pragma once

#include <optional>
#include "harness/case/json.h"
#include "harness/oracle/trial.h"
#include "harness/record/failure.h"

namespace rankcheck {

// What a script needs to show a failure without rankcheck. python/rankcheck/_script.py reads it.
// Both throw UsageError, which completes "There is no script, since ...".

// For a case that does not run to its end. It does not run the subject.
Json reproduction_of_run(const Plan& plan, const Case& test_case);

// With the tensor that is wrong.
Json reproduction_of(const Failure& failure, Trial& trial);

}  // namespace rankcheck
