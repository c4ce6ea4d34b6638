#pragma once

#include <memory>

#include "harness/taps/tap.h"

namespace rankcheck {

// Makes every op compute in float64, whatever dtype the code asks for. `inner`, which may be null,
// sees the ops as they are after that.
std::unique_ptr<Tap> make_widening_tap(std::unique_ptr<Tap> inner);

}  // namespace rankcheck
