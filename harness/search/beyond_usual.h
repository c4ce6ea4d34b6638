#pragma once

#include "harness/base/random.h"
#include "harness/plan/space.h"

namespace rankcheck {

// Gives the cases at a few fixed indices many ranks, many rows or many steps, as far as the space
// has those. The first 192 cases have each of the three in each dtype. Half of them have unequal
// shards, where the space allows those.
void go_beyond_usual_if_due(const Space& space, int index, Random random, Case& test_case);

}  // namespace rankcheck
