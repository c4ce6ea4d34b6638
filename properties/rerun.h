#pragma once

#include <optional>
#include <string>

#include "harness/oracle/trial.h"

namespace rankcheck {

// Runs the subject once more, and names a tensor that then differs by more than rounding.
// `schedule` replaces the case's.
std::optional<RunsDiffer> differs_on_rerun(Trial& trial, std::uint32_t schedule,
                                           int random_state = 0);

}  // namespace rankcheck
