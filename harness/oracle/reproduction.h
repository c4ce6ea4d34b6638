#pragma once

#include <optional>
#include "harness/case/json.h"
#include "harness/record/failure.h"
#include "harness/oracle/trial.h"

namespace rankcheck {

// What a script needs to show a failure without rankcheck. python/rankcheck/_script.py reads it.
// Both are empty for a case that is too large to write out.

// For a case that does not run to its end. It does not run the subject.
std::optional<Json> reproduction_of_run(const Plan& plan, const Case& test_case);

// With the tensor that is wrong. Empty if the failure has none.
std::optional<Json> reproduction_of(const Failure& failure, Trial& trial);

}  // namespace rankcheck
