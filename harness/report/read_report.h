#pragma once

#include <filesystem>
#include "harness/base/json.h"
#include "harness/report/report.h"

namespace rankcheck {

// The inverse of json_report, for reports of any release. Throws UsageError, naming the field.
Report report_from_json(const Json& json);

// Throws UsageError, naming the file.
Report read_report(const std::filesystem::path& path);

}  // namespace rankcheck
