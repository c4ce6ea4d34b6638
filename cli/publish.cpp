#include "cli/publish.h"

#include <fmt/format.h>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <tuple>
#include "cli/launched_shards.h"
#include "harness/report/console.h"
#include "harness/report/documents.h"
#include "harness/report/json_report.h"
#include "harness/report/mutants.h"
#include "harness/store/case_file.h"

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

void protect_other_files(const ReportFiles& files) {
  std::map<fs::path, std::string> flags;
  for (const auto& [flag, path, kind] : {std::tuple("--json", files.json, Document::json),
                                         {"--junit", files.junit, Document::junit},
                                         {"--html", files.html, Document::html},
                                         {"--stryker", files.stryker, Document::stryker}}) {
    // A device or a pipe, such as /dev/stdout, has nothing to lose.
    std::error_code absent;
    if (path.empty() || path.parent_path() == "/dev" || path.parent_path() == "/dev/fd") continue;
    if (const auto [other, is_new] =
            flags.emplace(fs::weakly_canonical(fs::absolute(path), absent), flag);
        !is_new && !absent) {
      throw UsageError(fmt::format("{} and {} both name {}", other->second, flag, path.string()));
    }
    if (!fs::is_regular_file(path, absent) || fs::is_empty(path) || is_document(path, kind))
      continue;
    throw UsageError(
        fmt::format("{0} would overwrite {1}, which is no such report. {0} is followed by the file "
                    "to write; name "
                    "a new one, or remove that one first",
                    flag, path.string()));
  }
}

Publisher::Publisher(const Invocation& invocation) : invocation_(invocation) {
  const ReportFiles& files = invocation.reports;
  if (files.github && std::getenv(kSummaryVariable) == nullptr) {
    throw UsageError(
        fmt::format("--github writes to the file in {}, which is not set", kSummaryVariable));
  }
  if (invocation.peers && !invocation.peers->leads()) return;
  for (const fs::path& path : {files.json, files.junit, files.html, files.stryker})
    require_writable(path);
  if (!files.github) return;
  // A subject's own text could otherwise pass for a workflow command.
  const std::string token = fmt::format("rankcheck-{:08x}", std::random_device()());
  say(fmt::format("::stop-commands::{}\n", token));
  resume_commands_ = fmt::format("::{}::\n", token);
}

void Publisher::publish(const Report& found) const {
  const ReportFiles& files = invocation_.reports;
  const Json report = json_report(found);
  if (!invocation_.quiet) {
    for (const TitledTable& matrix : kill_matrices(report)) {
      say(fmt::format("{}\n{}\n", matrix.title, indented(aligned(matrix.table), 2)));
    }
    if (found.is_merged && found.partial_runs() > 1) {
      say("These are shards of different runs. Those of one run have the same seed, targets and "
          "flags.\n");
    }
    say(fmt::format("{}\n{}{}", tally_line(report), resume_commands_,
                    files.github ? github_annotations(report) : ""));
  }
  // One may have appeared while the command ran.
  protect_other_files(files);
  if (!files.json.empty()) write_whole_file(files.json, readable_json(report));
  if (!files.junit.empty()) write_whole_file(files.junit, junit_report(report));
  if (!files.html.empty()) write_whole_file(files.html, html_report(report));
  if (!files.stryker.empty())
    write_whole_file(files.stryker, readable_json(stryker_report(report)));
  if (const char* summary = std::getenv(kSummaryVariable); files.github && summary != nullptr) {
    if (!(std::ofstream(summary, std::ios::app) << github_summary(report) << std::flush))
      throw UsageError(fmt::format("cannot write {}", summary));
  }
}

void print_problems(const Report& report) {
  const Json json = json_report(report);
  for (const Json& subject : json["subjects"]) {
    if (subject["reason"].is_string()) {
      say(fmt::format("{}: {}\n", subject.value("label", ""), subject.value("verdict", "")));
    }
    say(describe_problems(subject));
  }
  for (const std::string& refusal : report.refusals) say(fmt::format("Refused: {}\n", refusal));
}

}  // namespace rankcheck
