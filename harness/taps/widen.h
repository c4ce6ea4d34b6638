#pragma once

#include <memory>

#include "harness/taps/tap.h"

namespace rankcheck {

// Makes every op that gives new tensors compute in float64, so that no cast narrows.
std::unique_ptr<Tap> make_widening_tap();

}  // namespace rankcheck
