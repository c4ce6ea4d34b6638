#pragma once

#include <functional>
#include <string>

#include "harness/plan/plan.h"

namespace rankcheck {

// An exception may only mean that the subject claims more than its author meant it to. This gives
// a line for each narrower declaration under which a neighbour of the raising case `runs`.
std::string suggest_declarations(const Plan& plan, const Case& raising,
                                 const std::function<bool(const Case&)>& runs);

}  // namespace rankcheck
