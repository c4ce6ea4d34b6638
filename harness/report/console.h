#pragma once

#include <string>
#include <vector>

#include "rankcheck/check.h"

namespace rankcheck {

// "pass", "fail", "error" or "inconclusive".
std::string name_of(Verdict verdict);

// "3 subjects: 2 passed, 1 failed"
std::string tally_line(const std::vector<SubjectResult>& results);

}  // namespace rankcheck
