#pragma once

#include <string>
#include <vector>
#include "harness/runner/job.h"

namespace rankcheck {

// As the kernel does for lack of memory, or a user by hand.
bool is_killed_from_outside(const Failure& failure);

// The deaths of one subject's workers whose cases then ran to their end.
class DeathLog {
 public:
  // Whether a worker has already crashed by itself in this way, on another case. A fault such as
  // corrupt memory recurs like that, and no one case shows it.
  [[nodiscard]] bool has_seen(const Failure& failure) const;

  // Returns the warning for it.
  std::string add(const Death& death);

 private:
  std::vector<Failure> crashes_;
};

}  // namespace rankcheck
