#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "fuzz/corpus.h"
#include "fuzz/reach.h"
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

  // An accepted fault hides nothing: a case that shows one is judged again behind it.
  void take(const Case& test_case, const Failure& failure);

  [[nodiscard]] bool has_new_finding() const;
  [[nodiscard]] bool has_hang() const { return has_hang_; }

 private:
  using Names = std::set<std::string>;

  struct Explained {
    Finding finding;
    std::vector<Case> cases;  // All that are known to show it.
    Names behind;
    Failure failure;
    std::string second_signature;  // What its smallest case gives by itself, once that is known.
  };

  // Failures like this one, on cases with these traits, were traced to a finding.
  struct Symptom {
    Failure failure;
    Case smallest;
    std::size_t finding = 0;
  };

  // What is kept beside each finding of the result.
  struct Fault {
    // On a tiny case one cause can look like another, so it may have had several.
    std::set<std::string> signatures;
    Failure failure;
    Reach reach;
  };

  [[nodiscard]] Job job_for(const Case& test_case, const Names& behind) const;
  std::optional<Explained> explain(const Case& test_case, const Names& behind, bool shrink,
                                   const std::optional<Failure>& seen = {});
  Reach reach_of(const Explained& explained);
  [[nodiscard]] bool can_be(std::size_t finding, const Names& behind) const;
  [[nodiscard]] std::optional<std::size_t> find(const Explained& explained) const;
  void diagnose_smallest(Explained& explained);
  bool is_fixed(const FindingRecord& record, const Case& test_case, const Finding* now);
  bool recall_one(CorpusFile& file);
  void add_known(const Explained& explained, CorpusFile& file);
  void add_new(const Explained& explained, Seconds found_after);
  std::optional<std::size_t> trace(const Case& test_case, const Failure& failure,
                                   const Names& behind);
  void look_behind(const Case& test_case, int step, std::size_t accepted);

  const Plan& plan_;
  const CampaignContext& context_;
  Pool& pool_;
  SubjectResult& result_;
  std::vector<Symptom> symptoms_;
  std::vector<Fault> faults_;
  bool has_hang_ = false;
};

}  // namespace rankcheck
