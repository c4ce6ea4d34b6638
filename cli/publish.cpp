#include "cli/publish.h"

#include <fmt/format.h>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include "harness/store/case_file.h"
#include "harness/report/console.h"
#include "harness/report/documents.h"
#include "harness/report/mutants.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSummaryVariable = "GITHUB_STEP_SUMMARY";

void require_writable(const fs::path& path) {
  if (path.empty() || (fs::exists(path) && !fs::is_directory(path))) return;
  write_whole_file(path, "");
  if (!fs::is_symlink(path)) fs::remove(path);
}

}  // namespace

Publisher::Publisher(const Invocation& invocation) : invocation_(invocation) {
  const ReportFiles& files = invocation.reports;
  if (files.github && std::getenv(kSummaryVariable) == nullptr) {
    throw UsageError(
        fmt::format("--github writes to the file in {}, which is not set", kSummaryVariable));
  }
  if (invocation.is_launchers_shard && invocation.settings.shard.index > 0) return;
  for (const fs::path& path : {files.json, files.junit, files.html, files.stryker})
    require_writable(path);
  if (!files.github) return;
  // A subject's own text could otherwise pass for a workflow command.
  const std::string token = fmt::format("rankcheck-{:08x}", std::random_device()());
  fmt::print("::stop-commands::{}\n", token);
  resume_commands_ = fmt::format("::{}::\n", token);
}

ExitStatus Publisher::publish(const Json& report) const {
  const ReportFiles& files = invocation_.reports;
  if (!invocation_.take_report) {
    for (const TitledTable& matrix : kill_matrices(report))
      fmt::print("{}\n{}\n", matrix.title, indented(aligned(matrix.table), 2));
    fmt::print("{}\n{}{}", tally_line(report), resume_commands_,
               files.github ? github_annotations(report) : "");
    std::fflush(stdout);
  }
  if (!files.json.empty()) write_whole_file(files.json, readable_json(report));
  if (!files.junit.empty()) write_whole_file(files.junit, junit_report(report));
  if (!files.html.empty()) write_whole_file(files.html, html_report(report));
  if (!files.stryker.empty())
    write_whole_file(files.stryker, readable_json(stryker_report(report)));
  if (const char* summary = std::getenv(kSummaryVariable); files.github && summary != nullptr) {
    if (!(std::ofstream(summary, std::ios::app) << github_summary(report) << std::flush))
      throw UsageError(fmt::format("cannot write {}", summary));
  }
  return status_of(report, invocation_.settings.strict);
}

void print_problems(const Json& report) {
  for (const Json& subject : report["subjects"]) {
    if (subject["reason"].is_string())
      fmt::print("{}: {}\n", printable(subject["name"]), printable(subject["verdict"]));
    fmt::print("{}", describe_problems(subject));
  }
}

ExitStatus status_of(const Json& report, bool strict) {
  const auto any = [&](Verdict verdict) {
    return std::ranges::any_of(report["subjects"], [&](const Json& subject) {
      return subject["verdict"] == name_of(verdict);
    });
  };
  if (report["interrupted"] == true) return kInterrupted;
  if (any(Verdict::error)) return kMisuse;
  if (any(Verdict::fail)) return kFindings;
  if (report.value("missing_shards", 0) > 0) return kNothingChecked;
  return any(Verdict::pass) && !(strict && any(Verdict::inconclusive)) ? kAllHold : kNothingChecked;
}

}  // namespace rankcheck
