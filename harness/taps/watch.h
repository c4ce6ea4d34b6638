#pragma once

#include <memory>

#include "harness/record/run.h"
#include "harness/taps/tap.h"

namespace rankcheck {

// Notes which dtypes the ops compute in, and whether they draw or overflow a GradScaler.
std::unique_ptr<Tap> make_watch_tap(OpSummary& ops);
// For kInstrumentKey, since autocast is off again by the time that an op gets below autograd.
std::unique_ptr<Tap> make_autocast_watch(OpSummary& ops);

}  // namespace rankcheck
