#pragma once

#include <filesystem>
#include <vector>
#include "harness/case/json.h"

namespace rankcheck {

// Throws UsageError, naming the file.
Json read_report(const std::filesystem::path& path);

// The reports of several shards as one, with each fault once. Throws Json::exception for a report
// that lacks a field.
Json merge_reports(const std::vector<Json>& reports);

std::int64_t missing_shards(const Json& report);

}  // namespace rankcheck
