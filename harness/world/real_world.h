#pragma once

#include <string>

#include "harness/world/run.h"

namespace rankcheck {

// Ranks that are processes of their own, on a real backend.
class RealWorld {
 public:
  virtual ~RealWorld() = default;

  [[nodiscard]] virtual std::string backend() const = 0;

  // In a worker; one at a time.
  virtual Run run(const RunRequest& request) = 0;

  // In the supervisor. A rank that died, or a run that was cut short, leaves the world unfit. After
  // a restart, workers must be forked anew. It throws UsageError if the ranks are a launcher's.
  [[nodiscard]] virtual bool is_fit() const = 0;
  [[nodiscard]] virtual bool can_restart() const = 0;
  virtual void restart() = 0;
};

}  // namespace rankcheck
