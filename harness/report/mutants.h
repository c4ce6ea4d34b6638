#pragma once

#include <string>
#include <vector>
#include "harness/case/json.h"
#include "harness/report/table.h"
#include "rankcheck/mutation.h"

namespace rankcheck {

std::string name_of(MutantStatus status);

// The tally, and the survivors by what would kill them.
std::string describe(const MutationResult& mutation);

struct TitledTable {
  std::string title;
  Table table;  // With a heading row.
};

// For all mutants of a JSON report, by operator: their outcomes, the properties that killed them,
// and what those cases needed. Empty if it has no mutants.
std::vector<TitledTable> kill_matrices(const Json& report);

// In the mutation-testing-report-schema of Stryker.
Json stryker_report(const Json& report);

}  // namespace rankcheck
