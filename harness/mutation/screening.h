#pragma once

#include <vector>

#include "harness/mutation/inject/mutant.h"
#include "rankcheck/check.h"

// The evidence that a mutant is equivalent: on a wider sample, its results are the subject's own.
namespace rankcheck {

// All that the subject declares, whatever the flags, with up to 16 ranks.
Space wide_space(const Plan& plan);
int wide_cases(const Settings& settings);
Case wide_case(const Space& wide, const Settings& settings, int index);

struct Screening {
  int alike = 0;               // Cases in which the mutant took effect, and changed no result.
  std::vector<int> differing;  // These need to be judged.
};

// For each mutant, over those cases of the wider sample. The subject's own run serves them all.
std::vector<Screening> screen(const Plan& plan, const Settings& settings,
                              const std::vector<Mutant>& mutants, const std::vector<int>& cases);

}  // namespace rankcheck
