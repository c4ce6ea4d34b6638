#pragma once

#include <optional>
#include <set>
#include <string>

#include "rankcheck/source_place.h"

namespace rankcheck {

// Where a debugger stops, beside the code's own breakpoints.
struct DebugRequest {
  std::optional<int> rank;  // Empty for every rank.
  bool at_start = false;
  bool at_exception = false;
  SourcePlace at_place;
};

// What the runtime of another language does for one subject, outside its runs.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // Notes the process-wide state that the subject and its reference can reach. Only a process's
  // first call counts, and its forks inherit that. False if it is known to be a rank's own.
  virtual bool watch_state() = 0;
  // Whether that state has changed since, or cannot be watched.
  virtual bool has_kept_state() = 0;

  // The installed modules that have been loaded since this was last asked.
  virtual std::set<std::string> take_late_imports() = 0;
  // So that later forks need not each load them.
  virtual void import_ahead(const std::set<std::string>& modules) = 0;

  // For the later runs of this process and its forks.
  virtual void debug(const DebugRequest& request) = 0;
};

}  // namespace rankcheck
