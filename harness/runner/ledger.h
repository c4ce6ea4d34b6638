#pragma once

#include <functional>
#include <set>
#include <string>
#include "harness/runner/job.h"

namespace rankcheck {

// Counts what the cases of one subject showed.
class Ledger {
 public:
  Ledger(const Plan& plan, const Settings& settings);

  SubjectResult result;

  // Runs a step, unless the subject has ended. An interrupt or an error in it ends the subject.
  void unless_stopped(const std::function<void()>& step);

  void record(const Case& test_case, const Outcome& outcome);
  void warn(const std::set<std::string>& warnings);

  [[nodiscard]] bool has_error() const;

  // Gives the verdict. `cut_short` says that the time ended before the cases did.
  void close(bool cut_short);

 private:
  void list_what_was_not_tried();

  const Plan& plan_;
  bool cannot_run_ = false;
  bool saw_uneven_ = false;
  bool saw_empty_ = false;
  bool saw_groups_ = false;
};

// For a subject that never ran.
SubjectResult unchecked(const Subject& subject, const Ruling& ruling);

}  // namespace rankcheck
