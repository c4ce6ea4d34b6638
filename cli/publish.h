#pragma once

#include <string>
#include "cli/command.h"

namespace rankcheck {

// Throws UsageError if a report would replace a file that is not an earlier report of its kind.
void protect_other_files(const ReportFiles& files);

// Ends a command: writes its reports, and prints its tally.
class Publisher {
 public:
  // Throws UsageError if a report could not be written, before any time is spent.
  explicit Publisher(const Invocation& invocation);

  void publish(const Report& report) const;

 private:
  const Invocation& invocation_;
  std::string resume_commands_;  // The line after which GitHub obeys workflow commands again.
};

// Of each subject that has any.
void print_problems(const Report& report);

}  // namespace rankcheck
