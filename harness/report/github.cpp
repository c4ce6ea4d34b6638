#include <fmt/format.h>
#include <fmt/ranges.h>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>
#include "harness/base/files.h"
#include "harness/report/console.h"
#include "harness/report/documents.h"
#include "harness/report/table.h"

namespace rankcheck {
namespace {

// GitHub refuses a summary of over 1 MiB.
constexpr std::size_t kMostSummaryBytes = 900'000;

std::string as_cell(const std::string& text) {
  std::string cell;
  for (const unsigned char letter : text) {
    cell += std::ispunct(letter) != 0 || letter == '\n' ? fmt::format("&#{};", int{letter})
                                                        : std::string(1, static_cast<char>(letter));
  }
  return cell;
}

std::string escaped(const std::string& text, std::string_view special) {
  std::string result;
  for (const char letter : text) {
    result += special.find(letter) == std::string_view::npos ? std::string(1, letter)
                                                             : fmt::format("%{:02X}", int{letter});
  }
  return result;
}

std::string annotation(const std::string& level, const Json& subject, const Json& where,
                       const std::string& title, const std::string& message) {
  constexpr std::string_view kInProperty = "%\r\n:,";
  std::string place;
  if (!where.is_null()) {
    place = fmt::format(
        "file={},line={},",
        escaped(std::filesystem::proximate(where.value("file", "")).string(), kInProperty),
        where.value("line", 1));
  }
  return fmt::format("::{} {}title={}::{}\n", level, place,
                     escaped(subject.value("label", "") + ": " + title, kInProperty),
                     escaped(message, "%\r\n"));
}

// GitHub shows an annotation only beside a file of the repository.
Json place_to_annotate(const Json& subject, const Json& finding) {
  for (const Json& place : finding.value("places", Json::array())) {
    const std::string file = place.value("file", "");
    if (lies_inside(file, ".") && file.find("-packages/") == std::string::npos) return place;
  }
  return subject["place"];
}

}  // namespace

std::string github_summary(const Json& report) {
  std::string table = fmt::format(
      "## rankcheck\n\n{}. Seed {}.\n\n| Subject | Verdict | Cases | Findings "
      "|\n|---|---|--:|---|\n",
      tally_line(report), report["seed"].dump());
  std::string details;
  for (const Json& subject : with_printable_text(report["subjects"])) {
    std::vector<std::string> faults;
    const auto add = [&](const Json& finding, const std::string& status) {
      faults.push_back(fmt::format("{}{}{} ({})", status, status.empty() ? "" : ": ",
                                   finding.value("property", ""), finding.value("cause", "")));
    };
    for (const Json& finding : subject["findings"]) add(finding, finding.value("status", ""));
    for (const Json& fixed : subject.value("fixed", Json::array())) add(fixed, "fixed");
    const std::string name = as_cell(subject["label"]);
    table +=
        fmt::format("| {} | {} | {} | {} |\n", name, as_cell(subject["verdict"]),
                    subject["cases"].dump(), as_cell(fmt::format("{}", fmt::join(faults, "; "))));
    // An indented block has no fence that its text could close.
    const std::string problems = describe_problems(subject);
    if (!problems.empty() && details.size() + problems.size() < kMostSummaryBytes / 2)
      details += fmt::format("\n### {}\n\n{}", name, indented(problems, 4));
  }
  return table + details;
}

std::string github_annotations(const Json& report) {
  std::string commands;
  for (const Json& subject : with_printable_text(report["subjects"])) {
    for (const Json& finding : subject["findings"]) {
      commands += annotation(
          finding.value("status", "") == "accepted" ? "notice" : "error", subject,
          place_to_annotate(subject, finding),
          fmt::format("{} ({})", finding.value("property", ""), finding.value("cause", "")),
          finding["text"]);
    }
    if (subject["reason"].is_null()) continue;
    commands += annotation(subject["verdict"] == "inconclusive" ? "warning" : "error", subject,
                           subject["place"], subject["verdict"], subject["reason"]);
  }
  return commands;
}

}  // namespace rankcheck
