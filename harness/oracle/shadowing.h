#pragma once

#include "harness/oracle/trial.h"

// Judging the logic of a narrow dtype's path apart from its rounding. See docs/tolerance.md.
namespace rankcheck {

// The same case, with a subject that computes in float64 whatever its dtypes.
std::shared_ptr<Trial> shadow_of(const Trial& trial);

// Whether only shadows show this code's logic closely: it has no wide cases, or narrows in those.
bool needs_shadow_for_logic(Trial& trial);

// Whether a trial that holds is far enough off for its shadow to fail. If it is not `thorough`, the
// error must also look like a factor.
bool may_hide_other_path(Trial& trial, bool thorough);

// For a shadowed trial. A narrow path may have its own eps, and its constants are rounded.
void allow_for_other_constants(Trial& shadowed, Tolerance& tolerance);

}  // namespace rankcheck
