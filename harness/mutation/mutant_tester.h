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

// The wider sample is cut into stretches, so that workers can share that of one mutant.
int stretches_of_wider_sample(const Settings& settings);

// Adds what became of an undecided mutant in its next stretch.
void add_stretch(MutantOutcome& outcome, MutantOutcome stretch);
// For one that is still undecided after the last.
void conclude(MutantOutcome& outcome);

// The trials of one mutant, in a worker. A mutant may crash or spin, so before each run `may_die`
// is told what that would mean.
class MutantTester {
 public:
  MutantTester(const Plan& plan, const Settings& settings, const Mutant& mutant, bool fixed_test,
               std::function<void(const MutantOutcome&)> may_die);

  // Tries the check's cases, `first` before the others. If none kills, tries stretch 0.
  MutantOutcome run(const std::vector<int>& first);
  MutantOutcome run_stretch(int stretch);

  // Whether the check's case of this index kills it.
  bool is_killed_by(int index);

  // The mutant has left something behind, as in a global cache, that breaks the subject itself.
  [[nodiscard]] bool has_tainted_worker() const { return tainted_; }

 private:
  bool kills(const Case& test_case, const Question& question);
  bool kills_and_counts(const Case& test_case, const Question& question);
  std::optional<std::string> find_skipped_change(const Case& test_case);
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
