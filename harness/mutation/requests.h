#pragma once

#include <variant>
#include <vector>
#include "harness/mutation/mutant_tester.h"
#include "harness/mutation/screening.h"
#include "harness/record/serial.h"
#include "harness/runner/job.h"

namespace rankcheck {

// What the workers of a mutation run are asked, and what they answer.

// Answered with a SurveyResult.
struct FindSites {};

struct SurveyResult {
  std::vector<Mutant> mutants;
  bool fixed_test_holds = false;
};

// The check's cases, these first. Answered with a MutantOutcome, as is the next.
struct TryCheck {
  std::vector<int> first;
};

struct TryWider {
  std::vector<int> cases;
};

// Answered with a Screening for each mutant.
struct Screen {
  std::vector<Mutant> mutants;
  std::vector<int> cases;
};

// Answered with those of the cases that kill: all of them, or the first.
struct FindKillers {
  std::vector<int> cases;
  bool all = false;
};

// Answered with MutantResult::place_rank.
struct FindPlace {
  int killer = 0;
};

struct MutantRequest {
  using Task = std::variant<FindSites, TryCheck, TryWider, Screen, FindKillers, FindPlace>;

  Task task;
  std::size_t index = 0;  // Of the mutant.
  Mutant mutant;
};

RANKCHECK_MESSAGE(Mutant, id, operator_name, location, place, op, site)
RANKCHECK_MESSAGE(MutantResult, id, operator_name, location, place, status, cases, cases_changed,
                  properties, needs, advice, killed_by_fixed_test)
RANKCHECK_MESSAGE(MutantOutcome, result, killer, undecided)
RANKCHECK_MESSAGE(SurveyResult, mutants, fixed_test_holds)
RANKCHECK_MESSAGE(TryCheck, first)
RANKCHECK_MESSAGE(TryWider, cases)
RANKCHECK_MESSAGE(Screen, mutants, cases)
RANKCHECK_MESSAGE(Screening, alike, differing)
RANKCHECK_MESSAGE(FindKillers, cases, all)
RANKCHECK_MESSAGE(FindPlace, killer)
RANKCHECK_MESSAGE(MutantRequest, task, index, mutant)

// In a worker. Before each run it leaves the answer that would hold if the mutant killed it.
Reply serve_request(const Plan& plan, const Settings& settings, bool fixed_test,
                    const MutantRequest& request);

}  // namespace rankcheck
