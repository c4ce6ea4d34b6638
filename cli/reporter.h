#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/publish.h"
#include "harness/base/heartbeat.h"
#include "harness/base/interrupt.h"
#include "harness/runner/session.h"

namespace rankcheck {

// Shows a command's progress and results, writes its reports, and gives its exit status.
class Reporter {
 public:
  // Throws UsageError if a report could not be written, before any time is spent. From here on an
  // interrupt no longer ends the process.
  explicit Reporter(const Invocation& invocation);

  // A bar on a terminal, and nothing elsewhere.
  [[nodiscard]] static Progress progress_of(const std::string& subject);
  void say(const std::string& text) const;
  void add(SubjectResult result);
  // Reports misuse that leaves the rest of the command able to run.
  void refuse(const std::string& message);
  ExitStatus finish();

 private:
  const Invocation& invocation_;
  Publisher publisher_;
  InterruptCatcher catcher_;
  Heartbeat::Clock::time_point started_ = Heartbeat::Clock::now();
  std::vector<SubjectResult> results_;
  bool refused_ = false;
};

}  // namespace rankcheck
