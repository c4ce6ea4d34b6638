#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/main.h"
#include "harness/store/case_file.h"

namespace rankcheck {

// Finds subjects by the targets that name them. Each file is loaded once.
class Targets {
 public:
  explicit Targets(PythonLoader load_python);

  // Throws UsageError. Empty for a file that holds no subject.
  std::vector<Subject> find(const std::string& target);
  // Each subject once. With no target, the correct built-ins.
  std::vector<Subject> find_all(const std::vector<std::string>& targets);

  // The subject that the file names, within the target `asked` if that is set; or all of the
  // target's, if it names none of them.
  std::vector<Subject> find_for(const CaseFile& file, const std::string& asked);

  [[nodiscard]] const std::vector<Subject>& built_ins() const { return built_ins_; }

 private:
  const std::vector<Subject>& load(const std::string& source);

  PythonLoader load_python_;
  std::vector<Subject> built_ins_;
  std::map<std::string, std::vector<Subject>> loaded_;
};

}  // namespace rankcheck
