#pragma once

#include <functional>
#include <optional>
#include <vector>
#include "cli/command.h"
#include "cli/reporter.h"
#include "cli/platform.h"

namespace rankcheck {

// The subjects that a command's targets name, ready to run.
class Selection {
 public:
  // Prints the command's first line.
  explicit Selection(const Invocation& invocation);

  // Reports each subject's result. They share the settings' time.
  ExitStatus run_each(
      const std::function<SubjectResult(const Plan&, const Settings&, const Progress&)>& run);

  [[nodiscard]] const std::vector<Plan>& plans() const { return plans_; }
  Reporter& reporter() { return *reporter_; }

 private:
  const Invocation& invocation_;
  Platform platform_;
  std::vector<Plan> plans_;
  std::optional<Reporter> reporter_;
};

}  // namespace rankcheck
