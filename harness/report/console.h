#pragma once

#include <string>
#include <vector>

#include "harness/case/json.h"
#include "rankcheck/check.h"

namespace rankcheck {

// "pass", "fail", "error" or "inconclusive".
std::string name_of(Verdict verdict);

// "3 subjects: 2 passed, 1 failed"
std::string tally_line(const Json& report);

std::string describe(const std::string& subject, const Finding& finding);

// The findings, the reason and the survivors of one subject of a JSON report.
std::string describe_problems(const Json& subject);

}  // namespace rankcheck
