#pragma once

#include <functional>
#include <optional>
#include <string>
#include "harness/rank/training_loop.h"
#include "harness/simulator/simulator.h"
#include "harness/world/run.h"

namespace rankcheck {

// All that one rank adds to a Run.
struct RankReport {
  RankRecord record;
  OpSummary ops;
  std::optional<Failure> failure;
  std::optional<std::string> misuse;
  int calls = 0;
  int waits_in_backward = 0;
};

Role role_of(const RunRequest& request);

// Plays the part as the thread's current rank, under the taps that the role's options ask for.
// Whatever it throws is in the report.
RankReport play_rank(const Role& role, Part part);

// Runs the simulator, with `play` as the body of each rank.
Run collect_run(Simulator& simulator, int ranks, const std::function<RankReport(int rank)>& play);

}  // namespace rankcheck
