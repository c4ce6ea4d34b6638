#pragma once

#include <memory>

#include "harness/record/run.h"
#include "harness/taps/tap.h"

namespace rankcheck {

// Notes which dtypes the ops compute in.
std::unique_ptr<Tap> make_watch_tap(OpSummary& ops);

}  // namespace rankcheck
