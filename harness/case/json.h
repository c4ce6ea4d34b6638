#pragma once

#include <nlohmann/json.hpp>

#include "rankcheck/case.h"

namespace rankcheck {

using Json = nlohmann::ordered_json;

inline constexpr int kCaseFormat = 1;

// Leaves out what is at its default.
Json case_to_json(const Case& test_case);

// Throws UsageError, naming the field, for anything that is not a case within the limits.
Case case_from_json(const Json& json);

// Indented, but with each list of numbers on one line. Invalid UTF-8 is replaced.
std::string readable_json(const Json& json);

}  // namespace rankcheck
