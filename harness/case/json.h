#pragma once

#include "harness/base/json.h"

#include "rankcheck/case.h"

namespace rankcheck {

inline constexpr int kCaseFormat = 1;

// Leaves out what is at its default.
Json case_to_json(const Case& test_case);

// Throws UsageError, naming the field, for anything that is not a case within the limits.
Case case_from_json(const Json& json);

}  // namespace rankcheck
