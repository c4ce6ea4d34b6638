#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "harness/runner/ledger.h"
#include "harness/runner/pool.h"
#include "harness/runner/progress.h"

namespace rankcheck {

struct StoredCase {
  std::filesystem::path path;
  Case test_case;
  std::set<std::string> known_wrong;  // For a finding that lies behind accepted ones.
};

// The cases of one subject, from the first to the verdict. An interrupt or an error ends each step
// early, and finish() then gives what there is.
class Session {
 public:
  Session(const Plan& plan, const Settings& settings, Progress progress);

  // Each case that fails gives a finding of its own, with its cause.
  void replay(const std::vector<StoredCase>& cases, bool shrink);
  // Saved failures first, and then generated cases: those that are `wanted`, if that is set.
  void search(const std::function<bool(const Case&)>& wanted = {});
  SubjectResult finish();

  // Those of the cases that were replayed, in their order.
  [[nodiscard]] const std::vector<std::optional<Failure>>& replayed_failures() const {
    return replayed_failures_;
  }

  // Findings then keep the cases that they were found on.
  void shrink_nothing() { shrinks_ = false; }

 private:
  [[nodiscard]] std::vector<StoredCase> saved_failures();
  // `index` counts this shard's cases.
  [[nodiscard]] Job generated_job(int index, const std::function<bool(const Case&)>& wanted,
                                  bool run_only) const;
  void show_progress(double share_of_cases) const;
  void search_generated(const std::function<bool(const Case&)>& wanted, bool run_only);
  // Confirms the reply, and returns its failure if that is of a kind that has no finding yet.
  std::optional<Failure> record(const Job& job, Reply& reply);
  // `large` is the case of a real size on which it was first seen, if it was.
  Finding& explain(const Job& job, const Failure& failure, bool shrink,
                   const std::optional<Case>& large = {});
  [[nodiscard]] bool has_found(bool about_the_run) const;
  [[nodiscard]] bool is_search_over() const;
  [[nodiscard]] Seconds elapsed() const { return Heartbeat::Clock::now() - started_; }

  const Plan& plan_;
  const Settings& settings_;
  Progress progress_;
  Pool pool_;
  Ledger ledger_;
  Heartbeat::Clock::time_point started_ = Heartbeat::Clock::now();
  std::vector<std::optional<Failure>> replayed_failures_;
  bool shrinks_ = true;
  bool searched_ = false;
  bool is_too_costly_to_go_on_ = false;
  bool cut_short_ = false;
};

}  // namespace rankcheck
