#pragma once

#include <filesystem>
#include <string>
#include "harness/case/json.h"

namespace rankcheck {

// Reports for people and for CI, each from the JSON report. Text from subjects stays text in all.

// With every string valid UTF-8 that holds no control character but newlines and tabs.
Json with_printable_text(const Json& report);

enum class Document : std::uint8_t { json, junit, html, stryker };

// Whether the file is one that some release of rankcheck wrote in this form.
bool is_document(const std::filesystem::path& path, Document kind);

std::string junit_report(const Json& report);

// One page that loads nothing else.
std::string html_report(const Json& report);

// Markdown for a job's summary, and workflow commands that annotate the subjects' lines.
std::string github_summary(const Json& report);
std::string github_annotations(const Json& report);

}  // namespace rankcheck
