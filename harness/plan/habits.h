#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace rankcheck {

// How far the process-wide state of ranks is kept apart. Each costs more than the one before.
enum class Isolation : std::uint8_t {
  threads,         // All ranks, and the reference, share the worker's.
  kept_processes,  // A process for each rank of each world, and for the reference.
  new_processes,   // The same, but forked anew for each run.
};

// What a run must be given. A subject gets each only once it has shown the need.
struct Needs {
  Isolation isolation = Isolation::threads;
  bool stand_in = false;    // For the GPU.
  bool owns_steps = false;  // See Plan.

  bool operator==(const Needs&) const = default;
};

// What the supervisor has learnt of a subject from its runs.
struct Habits {
  Needs needs;
  bool depends_on_backend = false;
  bool has_breakpoint = false;
  std::set<std::string> notes;
  std::set<std::string> late_imports;  // Those that the supervisor has yet to make.
  // What processes have been seen to agree with: passes by world size, and discards by reason.
  std::set<int> confirmed_sizes;
  std::set<std::string> confirmed_discards;
};

}  // namespace rankcheck
