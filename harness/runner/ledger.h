#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "harness/runner/job.h"

namespace rankcheck {

// Counts what the cases of one subject showed, and gives the verdict.
class Ledger {
 public:
  Ledger(const Plan& plan, const Settings& settings);

  SubjectResult result;

  // Runs a step, unless the subject has ended. An interrupt or an error in it ends the subject.
  void unless_stopped(const std::function<void()>& step);

  void record(const Case& test_case, const Outcome& outcome);
  [[nodiscard]] bool is_mostly_discarded() const;

  // Ends the subject with the verdict `error`. A problem completes "the reference ...".
  void blame_usage(const std::string& message);
  void blame_reference(const std::string& problem);
  [[nodiscard]] bool has_error() const { return result.verdict == Verdict::error; }

  // `searched` says that the cases were generated, and so stand for all that the subject claims.
  void close(bool searched);

 private:
  void check_patterns();
  void list_what_was_not_tried();
  [[nodiscard]] std::string commonest_discard() const;
  [[nodiscard]] std::optional<std::string> why_no_pass() const;

  const Plan& plan_;
  const Settings& settings_;
  std::map<std::string, int> discards_;      // By reason.
  std::map<Dtype, std::string> unmeasured_;  // The first reason.
  std::set<std::string> tensors_;
  bool judged_several_ranks_ = false;
  bool communicated_ = false;
  bool saw_uneven_ = false;
  bool saw_empty_ = false;
  bool saw_groups_ = false;
};

}  // namespace rankcheck
