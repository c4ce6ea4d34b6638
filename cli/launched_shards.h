#pragma once

#include <optional>
#include "cli/command.h"

namespace rankcheck {

// On the simulator, each process that mpirun, srun or torchrun starts takes a shard. They hand in
// their reports through a folder under --out, and the first process merges them.

// Does nothing outside a launcher, on a real backend, or with --shard.
void take_launchers_shard(Invocation& invocation, bool jobs_are_given);

// In the first process it waits for the others, and returns the merged report.
std::optional<Json> hand_in(const Invocation& invocation, const Json& report, Seconds patience);

}  // namespace rankcheck
