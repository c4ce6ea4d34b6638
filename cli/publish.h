#pragma once

#include <string>
#include "cli/command.h"

namespace rankcheck {

// Ends a command: prints its tally, writes its reports and gives its exit status.
class Publisher {
 public:
  // Throws UsageError if a report could not be written, before any time is spent.
  explicit Publisher(const Invocation& invocation);

  [[nodiscard]] ExitStatus publish(const Json& report) const;

 private:
  const Invocation& invocation_;
  std::string resume_commands_;  // The line after which GitHub obeys workflow commands again.
};

// Of each subject that has any.
void print_problems(const Json& report);

ExitStatus status_of(const Json& report, bool strict);

}  // namespace rankcheck
