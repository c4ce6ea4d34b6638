#pragma once

#include <functional>
#include <vector>
#include "harness/mutation/inject/mutant.h"
#include "harness/oracle/outcome.h"
#include "harness/plan/plan.h"
#include "rankcheck/check.h"
#include "rankcheck/mutation.h"

namespace rankcheck {

// What became of one mutant.
struct MutantOutcome {
  MutantResult result;
  int killer = -1;         // The index of the check's case that killed it.
  bool undecided = false;  // It has met part of the wider sample, and nothing has killed it.
};

// A mutant that the check misses is judged on so many of the wider sample, which settles most
// survivors. It is then screened on the rest.
inline constexpr int kWideCasesJudgedAtOnce = 8;

// Adds what became of an undecided mutant on further cases.
void add_later(MutantOutcome& outcome, MutantOutcome later);
// For one that is still undecided after the whole of the wider sample.
void conclude(MutantOutcome& outcome);

// The trials of one mutant, in a worker. A mutant may crash or spin, so before each run `may_die`
// is told what that would mean.
class MutantTester {
 public:
  MutantTester(const Plan& plan, const Settings& settings, const Mutant& mutant, bool fixed_test,
               std::function<void(const MutantOutcome&)> may_die);

  // Tries the check's cases, `first` before the others. If none kills, begins the wider sample.
  MutantOutcome run(const std::vector<int>& first);
  MutantOutcome run_wider(const std::vector<int>& cases);

  // Whether the check's case of this index kills it.
  bool is_killed_by(int index);

  // The mutant has left something behind, as in a global cache, that breaks the subject itself.
  [[nodiscard]] bool has_tainted_worker() const { return tainted_; }

 private:
  bool kills(const Case& test_case, const Question& question);
  bool kills_and_counts(const Case& test_case, const Question& question);
  std::optional<std::string> find_unjudged_change(const Case& test_case);
  bool holds_unmutated(const Case& test_case);
  void advise(Case killer, const Space& wide);
  void profile(Case& killer, const Space& space, const Question& question);
  void try_fixed_test();

  const Plan& plan_;
  const Settings& settings_;
  bool fixed_test_;
  Injection injection_;
  std::function<void(const MutantOutcome&)> may_die_;
  MutantOutcome outcome_;
  Outcome latest_;
  bool tainted_ = false;
};

// The cases that find a subject's sites. They do not depend on the seed, so neither do mutants'
// ids.
std::vector<Case> survey_cases(const Plan& plan);

}  // namespace rankcheck
