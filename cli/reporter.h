#pragma once

#include <map>
#include <string>
#include <vector>
#include "cli/command.h"
#include "cli/publish.h"
#include "harness/base/interrupt.h"
#include "harness/runner/progress.h"

namespace rankcheck {

// Shows a command's progress and results, and writes its reports.
class Reporter {
 public:
  // `subjects` are all that the command is to run. Throws UsageError if a report could not be
  // written, before any time is spent. From here on an interrupt no longer ends the process.
  Reporter(const Invocation& invocation, const std::vector<Subject>& subjects);

  // A bar on a terminal, and nothing elsewhere.
  [[nodiscard]] static Progress progress_of(const std::string& subject);

  void say(const std::string& text) const;
  void add(SubjectResult result);
  // Reports misuse that leaves the rest of the command able to run.
  void refuse(const std::string& message);

  // Under a launcher, the first process returns the report of all.
  Report finish();

 private:
  const Invocation& invocation_;
  Publisher publisher_;
  InterruptCatcher catcher_;
  std::string run_;
  // For subjects that share a name, by their portable target and that name.
  std::map<std::pair<std::string, std::string>, std::string> labels_;
  Report report_;
};

}  // namespace rankcheck
