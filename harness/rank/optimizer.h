#pragma once

#include "harness/rank/role.h"
#include "harness/rank/run_taps.h"
#include "rankcheck/subject.h"

namespace rankcheck {

// The trainer's part of a step: SGD with the gradient that DDP would give, less any factor that
// the author intends. `gradients` are the rank's own, and the parameters' are cleared.
void take_sgd_step(const Role& role, const RankRecord& record, const NamedTensors& parameters,
                   const SharedArrays& gradients, RunTaps& taps);

}  // namespace rankcheck
