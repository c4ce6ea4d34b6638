#include "fuzz/corpus.h"
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <sstream>
#include <string>
#include <utility>
#include <vector>
#include "cli/case_subjects.h"
#include "cli/command.h"
#include "fuzz/minimize.h"
#include "harness/base/interrupt.h"
#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/report/json_report.h"
#include "harness/report/table.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

// Reads the operands' files, and remembers whether any was refused.
class Reader {
 public:
  std::vector<CorpusFile> read(std::span<const std::string> folders) {
    std::vector<CorpusFile> files;
    for (const std::string& folder : folders) {
      if (!fs::is_directory(folder))
        throw UsageError(fmt::format("there is no folder {}; check the path", folder));
      std::ranges::move(read_corpus(folder, [&](const std::string& message) { refuse(message); }),
                        std::back_inserter(files));
    }
    return files;
  }

  void refuse(const std::string& message) {
    complain(message);
    refused_ = true;
  }

  [[nodiscard]] ExitStatus finish(const Invocation& invocation, const Json& fields) const {
    Json report{{"format", kReportFormat}};
    report.update(fields);
    if (!invocation.reports.json.empty())
      write_whole_file(invocation.reports.json, readable_json(report));
    return refused_ ? kMisuse : kAllHold;
  }

 private:
  bool refused_ = false;
};

struct Statistics {
  int cases = 0;
  std::uintmax_t bytes = 0;
  std::set<int> world_sizes;
  std::set<std::string> dtypes;
};

std::string status_of(const FindingRecord& record) {
  if (!record.fixed.empty()) return "fixed";
  return record.accepted.empty() ? "known" : "accepted";
}

std::vector<Plan> plans_for(const CorpusFile& file, CaseSubjects& subjects) {
  std::vector<Plan> plans;
  for (const Subject& subject : subjects.find(file.path, file.content))
    plans.push_back(make_plan(subject, {}));
  return plans;
}

}  // namespace

ExitStatus run_corpus_stats(const Invocation& invocation) {
  Reader reader;
  std::map<std::string, Statistics> by_subject;
  Json report{{"subjects", Json::array()}, {"findings", Json::array()}};
  Table findings;
  for (const auto& [path, file] : reader.read(invocation.operands)) {
    if (const std::optional<FindingRecord>& record = file.finding) {
      findings.push_back({status_of(*record), file.subject,
                          fmt::format("{} ({})", record->property, record->cause), path.string(),
                          record->accepted});
      report["findings"].push_back({{"subject", file.subject},
                                    {"status", status_of(*record)},
                                    {"property", record->property},
                                    {"cause", record->cause},
                                    {"first_seen", record->first_seen},
                                    {"case_file", path.string()}});
      continue;
    }
    Statistics& statistics = by_subject[file.subject];
    ++statistics.cases;
    statistics.bytes += fs::file_size(path);
    statistics.world_sizes.insert(file.test_case.world_size());
    statistics.dtypes.insert(name_of(file.test_case.dtype));
  }
  Table table{{"for", "cases", "bytes", "world sizes", "dtypes"}};
  for (const auto& [name, each] : by_subject) {
    table.push_back({name, std::to_string(each.cases), std::to_string(each.bytes),
                     spoken_ranges({each.world_sizes.begin(), each.world_sizes.end()}),
                     fmt::format("{}", fmt::join(each.dtypes, ", "))});
    report["subjects"].push_back({{"name", name},
                                  {"cases", each.cases},
                                  {"bytes", each.bytes},
                                  {"world_sizes", each.world_sizes},
                                  {"dtypes", each.dtypes}});
  }
  say(fmt::format("{}{}\n{}", aligned(table), counted(std::ssize(findings), "finding"),
                  indented(aligned(findings), 2)));
  return reader.finish(invocation, report);
}

ExitStatus run_corpus_merge(const Invocation& invocation) {
  if (invocation.operands.size() < 2)
    throw UsageError("corpus merge takes the folder to merge into, and then the others");
  const fs::path corpus = invocation.operands.front();
  Reader reader;
  int added = 0;
  for (const auto& [path, file] : reader.read(std::span(invocation.operands).subspan(1))) {
    if (!add_to_corpus(corpus, file)) continue;
    ++added;
    if (const fs::path script = fs::path(path).replace_extension(".py"); fs::exists(script)) {
      const fs::path folder = folder_in_corpus(corpus, file.subject, file.finding.has_value());
      write_whole_file(case_file_path(folder, file).replace_extension(".py"),
                       read_whole_file(script));
    }
  }
  say(fmt::format("Added {} to {}\n", counted(added, "file"), corpus.string()));
  return reader.finish(invocation, {{"added", added}});
}

ExitStatus run_corpus_minimize(const Invocation& invocation) {
  Reader reader;
  CaseSubjects subjects(invocation);
  std::map<std::tuple<fs::path, std::string, std::string>, std::vector<CorpusFile>> groups;
  std::int64_t total = 0;
  for (const CorpusFile& file : reader.read(invocation.operands)) {
    if (file.content.finding) continue;
    groups[{file.path.parent_path(), file.content.target, file.content.subject}].push_back(file);
    ++total;
  }
  // All targets are loaded before anything is removed, since loading may start the command anew.
  std::vector<std::pair<std::vector<Plan>, std::vector<CorpusFile>>> work;
  for (const auto& [key, files] : groups) {
    try {
      work.emplace_back(plans_for(files.front(), subjects), files);
    } catch (const UsageError& error) {
      reader.refuse(fmt::format("cannot run {}: {}", files.front().path.string(), error.what()));
    }
  }
  const InterruptCatcher catcher;
  std::int64_t removed = 0;
  for (const auto& [plans, files] : work) {
    for (const fs::path& path : needless_files(plans, invocation.settings, files))
      removed += fs::remove(path) ? 1 : 0;
  }
  say(fmt::format("Kept {} of {}\n", total - removed, counted(total, "case")));
  return reader.finish(invocation, {{"kept", total - removed}, {"removed", removed}});
}

ExitStatus run_corpus_accept(const Invocation& invocation) {
  if (invocation.reason.find_first_not_of(' ') == std::string::npos)
    throw UsageError("say why it is accepted, with --reason");
  for (const std::string& path : invocation.operands) {
    // A glob also takes in a finding's script.
    if (path.ends_with(".py") &&
        has_item(invocation.operands, fs::path(path).replace_extension(".json").string())) {
      continue;
    }
    CaseFile file = read_case_file(path);
    if (!file.finding) {
      throw UsageError(
          fmt::format("{} is no finding of a campaign; corpus stats lists those", path));
    }
    file.finding->accepted = invocation.reason;
    write_case_file(path, file);
    say(fmt::format("Accepted {}: {} ({})\n", file.subject, file.finding->property,
                    file.finding->cause));
  }
  return Reader().finish(invocation, {{"accepted", invocation.operands}});
}

}  // namespace rankcheck
