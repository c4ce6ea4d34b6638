#pragma once

#include <filesystem>
#include <string>
#include "harness/plan/plan.h"
#include "harness/runner/progress.h"
#include "rankcheck/check.h"

namespace rankcheck {

struct MutateSettings {
  std::string only = "*";  // A glob over ids.
  double min_score = 1;
  std::filesystem::path killers;  // The folder for the regression corpus. Empty keeps none.
  bool fixed_test = false;        // Also try each mutant on the usual hand-written test.
  bool locates = false;  // Also look for the line of each that is killed, as a check would.
};

// Checks the subject, and if it passes, finds out which of its mutants that check kills.
SubjectResult mutate_plan(const Plan& plan, Settings settings, const MutateSettings& mutating,
                          const Progress& progress);

}  // namespace rankcheck
