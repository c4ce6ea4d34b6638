#pragma once

#include "harness/plan/space.h"

namespace rankcheck {

// The one definition of "simpler": fewer ranks, then fewer mesh axes above 1, fewer steps, axes and
// rows, equal shards, smaller dims, plainer options, a finer dtype, contiguous strides, and last,
// values such as 0 and 1.
bool is_simpler(const Space& space, const Case& a, const Case& b);

}  // namespace rankcheck
