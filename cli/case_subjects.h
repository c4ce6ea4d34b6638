#pragma once

#include <filesystem>
#include <vector>
#include "cli/command.h"
#include "cli/targets.h"
#include "harness/store/case_file.h"

namespace rankcheck {

// Finds the subjects that case files are to run on. Importing a file runs its code, and a case may
// be somebody else's. So the file that a case names is imported only if the subject needs it, and
// never from among the cases themselves.
class CaseSubjects {
 public:
  // Loads --target, if it is given. Throws UsageError.
  explicit CaseSubjects(const Invocation& invocation);

  // The subject that the file names, within --target if that is set; or all of the target's, if it
  // names none of them. Throws UsageError.
  std::vector<Subject> find(const std::filesystem::path& path, const CaseFile& file);

 private:
  std::vector<Declared> named_by(const std::filesystem::path& path, const CaseFile& file);
  void require_trusted(const std::filesystem::path& path, const CaseFile& file) const;

  const Invocation& invocation_;
  Targets targets_;
};

}  // namespace rankcheck
