#pragma once

#include <cstdint>
#include <vector>

#include "harness/case/json.h"
#include "rankcheck/result.h"

namespace rankcheck {

inline constexpr int kReportFormat = 1;

// See docs/files.md. Every other report is made from this one.
Json json_report(std::uint64_t seed, const std::string& backend,
                 const std::vector<SubjectResult>& results, bool interrupted);

}  // namespace rankcheck
