#pragma once

#include <optional>

#include "harness/oracle/trial.h"
#include "harness/record/failure.h"

namespace rankcheck {

// The mismatch that a failure reports, or else the first. Null if there is none.
const Comparison* mismatch_behind(const Failure& failure, Trial& trial);

// The numbers behind a failure, if it has any.
std::optional<Exhibit> exhibit_of(const Failure& failure, Trial& trial);

}  // namespace rankcheck
