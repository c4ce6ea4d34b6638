#pragma once

#include <memory>

#include "harness/calls/instrument.h"
#include "harness/places/probes/trace.h"

namespace rankcheck {

// Adds what one rank does to the trace.
std::unique_ptr<RankInstrument> make_tracer(const std::shared_ptr<RunTrace>& trace);

}  // namespace rankcheck
