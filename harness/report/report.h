#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include "rankcheck/result.h"

namespace rankcheck {

// As pytest's.
enum ExitStatus : std::uint8_t {
  kAllHold = 0,
  kFindings = 1,
  kInterrupted = 2,
  kHarnessFault = 3,
  kMisuse = 4,
  kNothingChecked = 5,
};

// One share of a run that a report holds.
struct ShardMark {
  int index = 0;
  int count = 1;
  std::string run;  // See Tallies::run.
};

// All that a command found. Every form of output is made from this.
struct Report {
  std::uint64_t seed = 0;
  std::string backend;
  bool interrupted = false;
  std::vector<ShardMark> shards;
  std::vector<std::string> refusals;  // Of files and targets that could not be run.
  std::vector<SubjectResult> subjects;
  bool is_merged = false;  // It then stands for whole runs, and not for its own shares of them.

  [[nodiscard]] std::int64_t missing_shards() const;
  // The number of sharded runs that are not whole.
  [[nodiscard]] int partial_runs() const;
  // The one place where the exit status is given. It is 0 only if all was checked, and holds.
  [[nodiscard]] ExitStatus status() const;
};

// Gives a label to each subject without one whose name another has too.
void tell_apart(std::vector<SubjectResult>& subjects);

// "p/test_loss.py::name", as a command line would have it.
std::string label_for(const std::string& target, const std::string& name);

inline const std::string& shown_name(const SubjectResult& result) {
  return result.label.empty() ? result.name : result.label;
}

}  // namespace rankcheck
