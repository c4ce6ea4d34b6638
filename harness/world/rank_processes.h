#pragma once

#include <functional>
#include <span>

#include "harness/world/run.h"

namespace rankcheck {

struct Call;

// Ranks that each have a process of their own, forked from one that has run none of the subject.
class RankProcesses {
 public:
  virtual ~RankProcesses() = default;

  // `carry`, if set, moves the data of each meeting in the simulator's place.
  virtual Run run(
      const RunRequest& request,
      const std::function<std::optional<Failure>(std::span<const Call* const>)>& carry) = 0;
  // Ends the processes that served the job in hand alone.
  virtual void end_job() = 0;
};

}  // namespace rankcheck
