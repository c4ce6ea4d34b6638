#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "fuzz/corpus.h"
#include "harness/base/heartbeat.h"
#include "harness/runner/pool.h"
#include "harness/runner/progress.h"

namespace rankcheck {

// What the parts of one campaign have in common.
struct CampaignContext {
  Settings settings;
  std::filesystem::path corpus;
  bool guided = true;

  // Called once a new finding is saved.
  std::function<void(const std::string& subject, const Finding&)> on_finding;
  std::function<Progress(const std::string& subject)> progress_of;
  Heartbeat::Clock::time_point started = Heartbeat::Clock::now();

  [[nodiscard]] Seconds elapsed() const { return Heartbeat::Clock::now() - started; }
};

// Turns one subject's failing cases into one finding for each fault, and keeps those in the corpus.
class Triage {
 public:
  Triage(const Plan& plan, const CampaignContext& context, Pool& pool, SubjectResult& result);

  // Runs the findings of earlier campaigns, each of which is then known or fixed.
  void recall(const Refuse& refuse);

  void take(const Case& test_case, const Failure& failure);

  [[nodiscard]] bool has_new_finding() const;
  [[nodiscard]] bool has_hang() const;

 private:
  // Failures with this signature, on cases with these traits, were traced to a finding.
  struct Symptom {
    std::string signature;
    Case smallest;
    std::size_t finding = 0;
  };

  [[nodiscard]] Job job_for(const Case& test_case) const;
  std::optional<Finding> explain(const Case& test_case, bool shrink,
                                 const std::optional<Failure>& seen = {});
  [[nodiscard]] std::optional<std::size_t> find(const Finding& finding) const;
  bool recall_one(CorpusFile& file);
  void add_new(Finding finding, Seconds found_after);

  const Plan& plan_;
  const CampaignContext& context_;
  Pool& pool_;
  SubjectResult& result_;
  std::vector<Symptom> symptoms_;
  // For each finding, the signatures that it has had. On a tiny case one cause can look like
  // another.
  std::vector<std::set<std::string>> signatures_;
};

}  // namespace rankcheck
