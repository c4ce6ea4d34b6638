#pragma once

#include <vector>

#include "harness/cluster/backend.h"
#include "harness/cluster/launch.h"
#include "harness/plan/plan.h"

namespace rankcheck {

// Joins a cluster, and plays its rank of whatever it is sent, until the supervisor goes. The
// position's addresses are filled in on the way.
void serve_as_rank(const Invitation& invitation, RankPosition position, const RealBackend& backend,
                   const std::vector<Plan>& plans);

}  // namespace rankcheck
