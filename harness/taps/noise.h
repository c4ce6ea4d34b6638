#pragma once

#include <memory>

#include "harness/record/run.h"
#include "harness/taps/tap.h"

namespace rankcheck {

// Perturbs every op as rounding to the noise's dtype might. See docs/tolerance.md.
std::unique_ptr<Tap> make_noise_tap(const Noise& noise, int rank, OpSummary& ops);

}  // namespace rankcheck
