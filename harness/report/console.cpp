#include "harness/report/console.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>

#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/oracle/property.h"
#include "harness/report/figures.h"
#include "harness/report/mutants.h"
#include "harness/report/report.h"
#include "harness/report/table.h"
#include "harness/report/verdict.h"

namespace rankcheck {
namespace {

std::string shell_word(const std::string& text) {
  const bool plain = std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || has_item(std::string_view("_-./"), letter);
  });
  if (plain) return text;
  std::string quoted = "'";
  for (const char letter : text) {
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return quoted + "'";
}

// From here, or from the folder of installed packages.
std::string short_path(const std::string& file) {
  constexpr std::string_view kInstalled = "-packages/";
  if (const std::size_t at = file.rfind(kInstalled); at != std::string::npos) {
    return file.substr(at + kInstalled.size());
  }
  std::error_code error;
  const std::string near = std::filesystem::proximate(file, error).string();
  return error || near.starts_with("../..") ? file : near;
}

std::string describe_coverage(const SubjectResult& result) {
  const Coverage& coverage = result.coverage;
  const Tally total = coverage.total();
  std::vector<std::string> dtypes;
  for (const auto& [dtype, tally] : coverage.dtypes) {
    if (tally.cases > tally.discarded) dtypes.push_back(name_of(dtype));
  }
  std::vector<std::string> properties = property_names();
  std::erase_if(properties,
                [&](const std::string& name) { return !coverage.properties.contains(name); });
  std::string sizes = spoken_ranges({coverage.world_sizes.begin(), coverage.world_sizes.end()});
  for (const auto& [axis, along] : coverage.axis_sizes) {
    sizes += fmt::format("; {} {}", axis, spoken_ranges({along.begin(), along.end()}));
  }
  if (coverage.most_rows > 0 &&
      (coverage.axis_sizes.empty() || coverage.axis_sizes.contains(kDataAxis))) {
    sizes += fmt::format("; up to {} a rank and {} in all",
                         counted(coverage.most_rows_on_a_rank, "row"), coverage.most_rows);
  }
  if (coverage.most_steps > 1) sizes += fmt::format("; up to {} steps", coverage.most_steps);
  std::string text = fmt::format("World sizes {}; {}; judged on {}", sizes, fmt::join(dtypes, ", "),
                                 fmt::join(properties, ", "));
  if (total.inconclusive > 0) text += fmt::format("; {} inconclusive", total.inconclusive);
  text += ".";
  if (!coverage.not_tried.empty()) {
    text += fmt::format("\n{} not tried.", capitalised(spoken_list(coverage.not_tried)));
  }
  return text;
}

// One problem at several places is shown once.
std::string describe_warnings(const SubjectResult& result) {
  std::map<std::string, std::vector<std::string>> places;
  for (const std::string& warning : result.warnings) {
    const auto topic = result.warning_topics.find(warning);
    places[topic == result.warning_topics.end() ? warning : topic->second].push_back(warning);
  }
  std::string text;
  for (const auto& [problem, each] : places) {
    const std::string more =
        each.size() == 1 ? ""
                         : fmt::format(", and at {}", counted(std::ssize(each) - 1, "other place"));
    text += wrapped(fmt::format("Warning: {}{}.", each.front(), more));
  }
  return text;
}

std::string describe_places(const Finding& finding) {
  std::string text;
  for (auto place = finding.places.begin(); place != finding.places.end(); ++place) {
    const auto own = static_cast<std::size_t>(place->line - place->first_line);
    std::string code = own < place->source.size() ? place->source[own] : "";
    code.erase(0, code.find_first_not_of(" \t"));
    text += fmt::format("{}:{}{}{}\n", short_path(place->file), place->line,
                        code.empty() ? "" : "   ", code);
    // Places that share an account show it once.
    if (place + 1 == finding.places.end() || place[1].what != place->what) {
      text += indented(wrapped(place->what), 2);
    }
  }
  if (!finding.repair.empty()) text += wrapped("Repair: " + finding.repair);
  return text.empty() ? text : "\n" + text;
}

std::string describe_verdict(const SubjectResult& result) {
  std::string text;
  for (const Finding& finding : result.findings) text += describe(shown_name(result), finding);
  if (result.verdict == Verdict::pass) {
    return text + fmt::format("PASS {}: {} against {}, in {:.1f} s\n{}", shown_name(result),
                              counted(result.cases + result.replayed, "case"), result.reference,
                              result.seconds, indented(wrapped(describe_coverage(result)), 2));
  }
  if (result.reason.empty()) return text;
  std::string word = name_of(result.verdict);
  std::ranges::transform(word, word.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  return text +
         fmt::format("{} {}\n{}", word, shown_name(result), indented(wrapped(result.reason), 2));
}

}  // namespace

std::string name_of(Verdict verdict) {
  constexpr std::array kNames{"pass", "fail", "error", "inconclusive"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

std::string describe(const SubjectResult& result) {
  std::string extras = result.mutation ? describe(*result.mutation) : "";
  for (const FixedFinding& fixed : result.campaign.value_or(CampaignResult()).fixed) {
    extras += fmt::format("Fixed: {} ({}), first seen {}.\n", fixed.property, fixed.cause,
                          fixed.first_seen);
  }
  if (!result.skipped.empty()) {
    extras += fmt::format("Skipped, as declared: {}.\n", fmt::join(result.skipped, ", "));
  }
  for (const std::string& note : result.notes) extras += wrapped("Note: " + note + ".");
  extras += describe_warnings(result);
  Table probes;
  for (const Probe& probe : result.probes) {
    probes.push_back({probe.claim, probe.holds ? "holds" : "fails", probe.detail});
  }
  if (!probes.empty()) extras += "Not claimed, and probed:\n" + indented(aligned(probes), 2);
  if (!extras.empty() && !result.findings.empty()) extras += "\n";
  return printable(describe_verdict(result) + indented(extras, 2));
}

std::string tally_line(const Json& report) {
  constexpr std::array kWords{"passed", "failed", "could not be checked", "inconclusive"};
  const Json& subjects = report["subjects"];
  std::vector<std::string> parts;
  for (std::size_t verdict = 0; verdict < kWords.size(); ++verdict) {
    const auto count = std::ranges::count_if(subjects, [&](const Json& subject) {
      return subject["verdict"] == name_of(static_cast<Verdict>(verdict));
    });
    if (count > 0) parts.push_back(fmt::format("{} {}", count, kWords.at(verdict)));
  }
  std::int64_t accepted = 0;
  for (const Json& subject : subjects) {
    for (const Json& finding : subject["findings"])
      accepted += finding.value("status", "") == "accepted" ? 1 : 0;
  }
  if (!report["refusals"].empty()) {
    parts.push_back("with " + counted(std::ssize(report["refusals"]), "refusal"));
  }
  if (accepted > 0) parts.push_back("with " + counted(accepted, "accepted finding"));
  if (const int missing = report.value("missing_shards", 0); missing > 0)
    parts.push_back(fmt::format("with {} missing", counted(missing, "shard")));
  return fmt::format("{}{}{}{}", report["interrupted"] == true ? "Interrupted after " : "",
                     counted(std::ssize(subjects), "subject"), parts.empty() ? "" : ": ",
                     fmt::join(parts, ", "));
}

std::string describe_problems(const Json& subject) {
  std::string text;
  for (const Json& finding : subject["findings"]) text += finding["text"].get<std::string>();
  if (subject["reason"].is_string()) text += wrapped(subject["reason"]);
  for (const Json& mutant : subject.value("mutants", Json::array())) {
    if (mutant["status"] == "survived") {
      text +=
          fmt::format("  {} survived; {}\n", mutant.value("id", ""), mutant.value("advice", ""));
    }
  }
  return printable(text);
}

std::string describe(const std::string& subject, const Finding& finding) {
  if (!finding.text.empty()) return finding.text;
  std::string body = wrapped(finding.message);
  if (!finding.detail.empty()) body += "\n" + indented(finding.detail, 2);
  body += describe_places(finding);
  const bool shrunk = !finding.may_shrink_further &&
                      (finding.cases_to_find > 0 || finding.smallest != finding.original);
  std::string heading =
      fmt::format("\n{}: {}", shrunk ? "Smallest case" : "Case", describe(finding.smallest));
  if (describe_size(finding.smallest) != describe_size(finding.original)) {
    heading += fmt::format(" (from {})", describe_size(finding.original));
  }
  body += wrapped(heading);
  if (finding.exhibit) body += indented(draw(*finding.exhibit), 2);
  if (finding.pair_map) body += "\n" + draw(*finding.pair_map);
  // A checkout's script names itself, since neither it nor its Python need be on the PATH.
  const char* script = std::getenv("RANKCHECK_LAUNCHER");
  const std::string launcher = script == nullptr ? "rankcheck" : shell_word(script);
  if (!finding.case_file.empty()) {
    body +=
        fmt::format("\nReplay: {} replay {}{}{}\n", launcher, shell_word(finding.case_file),
                    finding.like.empty() ? "" : " --like " + finding.like,
                    finding.only_on_backend.empty() ? "" : " --backend " + finding.only_on_backend);
  }
  if (!finding.script_file.empty()) {
    body += fmt::format("With PyTorch alone: {}python {}\n",
                        script == nullptr ? "" : launcher + " ", shell_word(finding.script_file));
  }
  if (!finding.no_script_because.empty()) {
    body += wrapped(fmt::format("There is no script, since {}.", finding.no_script_because));
  }
  const std::optional<FindingHistory>& history = finding.history;
  const bool accepted = is_accepted(finding);
  if (accepted) body += wrapped("Accepted: " + history->accepted_because);
  const std::string age = !history          ? ""
                          : history->is_new ? ", new"
                                            : ", known since " + history->first_seen;
  const bool names_axis = !finding.axis.empty() && !finding.smallest.axes.empty();
  return fmt::format("{} {}: {} ({}){}{}\n\n{}\n", accepted ? "ACCEPTED" : "FAIL", subject,
                     finding.property, finding.cause, names_axis ? " along " + finding.axis : "",
                     age, indented(body, 2));
}

}  // namespace rankcheck
