#pragma once

#include <map>
#include <string>
#include <vector>
#include "cli/main.h"

namespace rankcheck {

// Finds subjects by the targets that name them. Each file is loaded once.
class Targets {
 public:
  explicit Targets(PythonRuntime python);

  // Throws UsageError. Empty for a file that holds no subject.
  std::vector<Declared> find(const std::string& target);

  // Each subject once. With no target, the correct built-ins. A target that holds none is added to
  // `refusals`, unless that is so of all.
  std::vector<Declared> find_all(const std::vector<std::string>& targets,
                                 std::vector<std::string>& refusals);

  // Those of a file or a module that the pattern names. Throws UsageError if there are none.
  std::vector<Declared> find_in(const std::string& source, const std::string& pattern);

  [[nodiscard]] const std::vector<Declared>& built_ins() const { return built_ins_; }
  [[nodiscard]] std::vector<Declared> built_ins_named(const std::string& pattern) const;
  [[nodiscard]] bool needs_python(const std::string& target) const;

  // From now on, each file is named on standard error before it is loaded.
  void announce_loading() { announces_ = true; }

 private:
  const std::vector<Declared>& load(const std::string& source);

  PythonRuntime python_;
  bool announces_ = false;
  std::vector<Declared> built_ins_;
  std::map<std::string, std::vector<Declared>> loaded_;
};

// A target without its "::name".
std::string source_of(const std::string& target);

}  // namespace rankcheck
