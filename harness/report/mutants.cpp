#include "harness/report/mutants.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <span>
#include <sstream>
#include "harness/base/text.h"
#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

const std::vector<std::string> kPlaceColumns{"first", "second or third", "not among three"};

const std::string& column_for_place(int rank) {
  return kPlaceColumns.at(rank == 0 || rank > 3 ? 2 : std::min(rank - 1, 1));
}

using Counts = std::map<std::string, std::map<std::string, int>>;  // By operator, then column.

Table table_of(const Counts& counts, const std::vector<std::string>& columns) {
  Table table{{"operator"}};
  table.front().insert(table.front().end(), columns.begin(), columns.end());
  std::map<std::string, int> totals;
  const auto add_row = [&](const std::string& name, const std::map<std::string, int>& row) {
    table.push_back({name});
    for (const std::string& column : columns)
      table.back().push_back(row.contains(column) ? std::to_string(row.at(column)) : ".");
  };
  for (const auto& [name, row] : counts) {
    add_row(name, row);
    for (const auto& [column, count] : row) totals[column] += count;
  }
  add_row("all", totals);
  return table;
}

struct Source {
  std::string name;
  Json location;
};

Json position(int line, int column) {
  return {{"line", line}, {"column", std::max(column, 1)}};
}

// A mutant with no readable source gets a line in a listing of its subject's sites.
Source place_in(Json& files, const Json& subject, const Json& mutant) {
  const Json& place = mutant["place"];
  // The schema's paths are relative to the project.
  const std::string path =
      place.is_null() ? "" : std::filesystem::proximate(place["file"].get<std::string>()).string();
  if (std::ifstream stream(path); stream && std::filesystem::is_regular_file(path)) {
    if (!files.contains(path)) {
      files[path] = {{"language", path.ends_with(".py") ? "python" : "cpp"},
                     {"source", (std::ostringstream() << stream.rdbuf()).str()}};
    }
    const int line = place["line"];
    return {.name = path,
            .location = {{"start", position(line, place["column"])},
                         {"end", place["end_line"] == 0
                                     ? position(line + 1, 1)
                                     : position(place["end_line"], place["end_column"])}}};
  }
  const std::string name = fmt::format("sites of {}", subject.value("label", ""));
  if (!files.contains(name)) files[name] = {{"language", "text"}, {"source", ""}};
  auto& listing = files[name]["source"].get_ref<std::string&>();
  const std::string site = mutant["location"];
  if (!listing.ends_with(site + "\n")) listing += site + "\n";
  const auto line = static_cast<int>(std::ranges::count(listing, '\n'));
  return {.name = name,
          .location = {{"start", position(line, 1)},
                       {"end", position(line, static_cast<int>(site.size()) + 1)}}};
}

}  // namespace

std::string name_of(MutantStatus status) {
  constexpr std::array kNames{"killed", "survived", "equivalent"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::string describe(const MutationResult& mutation) {
  constexpr std::size_t kMostShown = 8;
  std::string text = fmt::format(
      "{}: {} killed, {} survived, {} equivalent", counted(std::ssize(mutation.mutants), "mutant"),
      mutation.count(MutantStatus::killed), mutation.count(MutantStatus::survived),
      mutation.count(MutantStatus::equivalent));
  if (mutation.untried > 0) text += fmt::format("; {} more not tried", mutation.untried);
  if (const auto score = mutation.score())
    text += fmt::format(". Score {:g}%", std::floor(1000 * *score) / 10);
  text += ".\n";
  std::map<std::string, std::vector<std::string>> survivors;
  for (const MutantResult& mutant : mutation.mutants) {
    if (mutant.status == MutantStatus::survived) survivors[mutant.advice].push_back(mutant.id);
  }
  for (const auto& [advice, ids] : survivors) {
    text += fmt::format("{} survived; {}:\n", ids.size(), advice);
    for (const std::string& id : std::span(ids).first(std::min(ids.size(), kMostShown)))
      text += "  " + id + "\n";
    if (ids.size() > kMostShown)
      text += fmt::format("  and {} more, which --json lists\n", ids.size() - kMostShown);
  }
  if (mutation.killers.empty()) return text;
  return text + fmt::format("The fewest cases that make all these kills ({}) are in {}\n",
                            mutation.killers.size(),
                            std::filesystem::path(mutation.killers.front()).parent_path().string());
}

std::vector<TitledTable> kill_matrices(const Json& report) {
  const std::string fixed_test = "killed by one fixed case";
  bool has_fixed_test = false;
  Counts outcomes;
  Counts properties;
  Counts needs;
  Counts places;
  std::set<std::string> all_needs;
  for (const Json& subject : report["subjects"]) {
    for (const Json& mutant : subject.value("mutants", Json::array())) {
      const std::string name = mutant["operator"];
      ++outcomes[name][mutant["status"]];
      has_fixed_test = has_fixed_test || !mutant["killed_by_fixed_test"].is_null();
      if (mutant["killed_by_fixed_test"] == true) ++outcomes[name][fixed_test];
      if (mutant["status"] != "killed") continue;
      if (mutant.contains("place_rank")) ++places[name][column_for_place(mutant["place_rank"])];
      for (const Json& property : mutant["properties"]) ++properties[name][property];
      for (const Json& need : mutant["needs"])
        ++needs[name][*all_needs.insert(need.get<std::string>()).first];
    }
  }
  if (outcomes.empty()) return {};
  std::vector<std::string> columns{"killed", "survived", "equivalent"};
  if (has_fixed_test) columns.push_back(fixed_test);
  std::vector<TitledTable> tables{
      {"Mutants", table_of(outcomes, columns)},
      {"Properties that fail on the killing case", table_of(properties, property_names())},
      {"What the killing case needed", table_of(needs, {all_needs.begin(), all_needs.end()})},
      {"Where a finding puts the mutated line", table_of(places, kPlaceColumns)}};
  std::erase_if(tables, [](const TitledTable& each) { return each.table.size() <= 2; });
  return tables;
}

Json stryker_report(const Json& report) {
  static const std::map<std::string, std::string> statuses{
      {"killed", "Killed"}, {"survived", "Survived"}, {"equivalent", "Ignored"}};
  Json files = Json::object();
  for (const Json& subject : report["subjects"]) {
    for (const Json& mutant : subject.value("mutants", Json::array())) {
      const Source source = place_in(files, subject, mutant);
      const std::string status = mutant["status"];
      const std::string reason =
          status == "killed"
              ? fmt::format("{}",
                            fmt::join(mutant["properties"].get<std::vector<std::string>>(), ", "))
          : status == "survived" ? mutant.value("advice", "")
                                 : fmt::format("equivalent on {} cases", mutant.value("cases", 0));
      files[source.name]["mutants"].push_back(
          {{"id", subject.value("label", "") + "::" + mutant.value("id", "")},
           {"mutatorName", mutant["operator"]},
           {"description", mutant["location"]},
           {"location", source.location},
           {"status", statuses.at(status)},
           {"statusReason", reason},
           {"testsCompleted", mutant["cases"]}});
    }
  }
  return {{"schemaVersion", "2"},
          {"thresholds", {{"high", 100}, {"low", 90}}},
          {"framework", {{"name", "rankcheck"}, {"version", RANKCHECK_VERSION}}},
          {"files", files}};
}

}  // namespace rankcheck
