#pragma once

#include "harness/base/serial.h"
#include "harness/plan/habits.h"

namespace rankcheck {

// Both a job and the order to play a rank hold these.
RANKCHECK_MESSAGE(Needs, isolation, stand_in, owns_steps)

}  // namespace rankcheck
