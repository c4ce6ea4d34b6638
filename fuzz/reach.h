#pragma once

#include <set>
#include <string>
#include <vector>
#include "harness/runner/pool.h"

namespace rankcheck {

// How far a fault in the numbers reaches. Accepting it excuses no more than that.
struct Reach {
  std::set<std::string> wrong;     // Tensors, or a property that has none.
  std::set<std::string> compared;  // All tensors of the cases on which that was measured.
};

// Measures it on cases that show the fault, behind the faults that `question` already knows.
Reach measure_reach(Pool& pool, const std::vector<Case>& cases, Question question,
                    const std::string& property);

// What must be left out of a case for it to get past this failure.
std::set<std::string> names_behind(const Outcome& outcome);

}  // namespace rankcheck
