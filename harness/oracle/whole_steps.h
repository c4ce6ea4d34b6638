#pragma once

#include "harness/oracle/judging.h"

// Judging a subject that takes its own steps. See docs/steps.md.
namespace rankcheck {

// A subject that accumulates may look wrong in the calls before its first step. This calls it as
// often as it allows, so that the run is repeated if it turns out to take steps.
void look_for_own_steps(const Judged& judged);

// What its optimizer sees may be clipped, or summed over calls. So it is autograd's own gradient
// that must be the slope of the loss, but for one factor such as a scaler's.
void judge_raw_gradients(Judged& judged, const Question& question);

}  // namespace rankcheck
