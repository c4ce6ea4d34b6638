#pragma once

#include <functional>
#include <optional>
#include <vector>
#include "cli/command.h"
#include "cli/platform.h"
#include "cli/reporter.h"

namespace rankcheck {

// The subjects that a command's targets name, ready to run.
class Selection {
 public:
  // Prints the command's first line.
  explicit Selection(const Invocation& invocation);
  // This subject, in place of the targets'.
  Selection(const Invocation& invocation, const Subject& subject);

  // Reports each subject's result. They share the settings' time.
  Report run_each(
      const std::function<SubjectResult(const Plan&, const Settings&, const Progress&)>& run);

  [[nodiscard]] const std::vector<Plan>& plans() const { return plans_; }
  Reporter& reporter() { return *reporter_; }

 private:
  void prepare(const std::vector<Declared>& subjects, const std::vector<std::string>& refusals);

  const Invocation& invocation_;
  Platform platform_;
  std::vector<Plan> plans_;
  std::optional<Reporter> reporter_;
};

}  // namespace rankcheck
