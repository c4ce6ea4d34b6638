#pragma once

#include "harness/base/json.h"
#include "harness/report/report.h"

namespace rankcheck {

inline constexpr int kReportFormat = 1;

// See docs/files.md. The other documents are rendered from this one.
Json json_report(const Report& report);

// The report's `coverage`, and a finding's `message`.
Json json_of(const Coverage& coverage);
std::string whole_message(const Finding& finding);

}  // namespace rankcheck
