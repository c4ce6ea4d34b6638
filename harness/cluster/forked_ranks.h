#pragma once

#include <memory>

#include "harness/world/rank_processes.h"

namespace rankcheck {

// Forks of this process, which must run nothing of the subject or its reference itself. The
// simulator conducts them. They are kept or not as RunSetup says, and end with this process. If one
// dies, this process ends in the same way, so that its supervisor sees a death as it does any
// other.
std::unique_ptr<RankProcesses> make_forked_ranks(const Plan& plan);

}  // namespace rankcheck
