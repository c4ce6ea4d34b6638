#include "harness/report/merge.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <ranges>
#include <span>
#include <string>
#include "harness/store/case_file.h"
#include "harness/case/limits.h"
#include "harness/report/json_report.h"
#include "harness/search/fault.h"
#include "harness/base/text.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

void add_count(Json& total, const Json& more) {
  total = (total.is_null() ? 0 : total.get<std::int64_t>()) + more.get<std::int64_t>();
}

void unite(Json& list, const Json& more) {
  for (const Json& item : more) {
    if (!has_item(list, item)) list.push_back(item);
  }
}

// Adds each item to the list, or with `join` to the one there that is the same.
void unite(Json& list, const Json& more, const std::function<bool(const Json&, const Json&)>& same,
           const std::function<void(Json&, const Json&)>& join) {
  const auto known = std::ssize(list);
  for (const Json& item : more) {
    const auto twin = std::find_if(list.begin(), list.begin() + known,
                                   [&](const Json& other) { return same(other, item); });
    if (twin == list.begin() + known) {
      list.push_back(item);
    } else if (join) {
      join(*twin, item);
    }
  }
}

auto equal_in(std::vector<std::string> keys) {
  return [keys = std::move(keys)](const Json& a, const Json& b) {
    return std::ranges::all_of(keys,
                               [&](const std::string& key) { return a.at(key) == b.at(key); });
  };
}

void merge_coverage(Json& coverage, const Json& more) {
  unite(coverage.at("world_sizes"), more.at("world_sizes"));
  std::ranges::sort(coverage["world_sizes"].get_ref<Json::array_t&>());
  unite(coverage.at("cells"), more.at("cells"), equal_in({"world_size", "dtype"}),
        [](Json& cell, const Json& other) { add_count(cell["cases"], other["cases"]); });
  for (const auto& [dtype, tally] : more.at("dtypes").items()) {
    for (const auto& [key, count] : tally.items()) add_count(coverage["dtypes"][dtype][key], count);
  }
  for (const auto& [property, count] : more.at("properties").items())
    add_count(coverage["properties"][property], count);
  std::erase_if(coverage.at("not_tried").get_ref<Json::array_t&>(),
                [&](const Json& item) { return !has_item(more.at("not_tried"), item); });
}

bool is_same_finding(const Json& a, const Json& b) {
  return a.at("case") == b.at("case") ||
         is_same_fault(a.at("signature"), case_from_json(a.at("case")), b.at("signature"),
                       case_from_json(b.at("case")));
}

void join_findings(Json& finding, const Json& other) {
  if (!finding.contains("hits") || !other.contains("hits")) return;
  Json hits = finding["hits"];
  add_count(hits, other["hits"]);
  // Shards that share a folder know what the others found a moment before.
  if (finding["status"] == "known" && other["status"] != "known") finding = other;
  finding["hits"] = hits;
}

// Each shard's counts at each moment, added up. Features and corpora overlap, so the largest
// stands.
Json merge_progress(const Json& one, const Json& other) {
  const std::array<const Json*, 2> lists{&one, &other};
  std::array<std::size_t, 2> taken{};
  Json merged = Json::array();
  while (taken[0] < one.size() || taken[1] < other.size()) {
    const bool second =
        taken[0] == one.size() ||
        (taken[1] < other.size() && other[taken[1]].at("seconds") < one[taken[0]].at("seconds"));
    const std::size_t own = second ? 1 : 0;
    Json& at = merged.emplace_back((*lists[own])[taken[own]++]);
    if (taken[1 - own] == 0) continue;
    const Json& latest = (*lists[1 - own])[taken[1 - own] - 1];
    add_count(at["cases"], latest.at("cases"));
    for (const char* key : {"features", "corpus"}) at[key] = std::max(at[key], latest.at(key));
  }
  return merged;
}

void merge_subject(Json& subject, const Json& more) {
  const auto gravity = [](const Json& each) {
    constexpr std::array kOrder{"inconclusive", "pass", "fail", "error"};
    return std::ranges::find(kOrder, each.at("verdict").get<std::string>()) - kOrder.begin();
  };
  if (gravity(more) > gravity(subject))
    subject.update({{"verdict", more["verdict"]}, {"reason", more.at("reason")}});
  for (const char* key : {"cases", "replayed", "untried_mutants"}) {
    if (more.contains(key)) add_count(subject[key], more[key]);
  }
  subject["seconds"] = subject.at("seconds").get<double>() + more.at("seconds").get<double>();
  for (const char* key : {"warnings", "notes", "killers"}) {
    if (more.contains(key)) unite(subject.emplace(key, Json::array()).first.value(), more[key]);
  }
  merge_coverage(subject.at("coverage"), more.at("coverage"));
  unite(subject.at("findings"), more.at("findings"), is_same_finding, join_findings);
  if (more.contains("mutants")) {
    unite(subject.emplace("mutants", Json::array()).first.value(), more["mutants"],
          equal_in({"id"}), {});
  }
  if (!more.contains("progress")) return;
  unite(subject.emplace("fixed", Json::array()).first.value(), more.at("fixed"),
        equal_in({"property", "cause", "first_seen"}), {});
  subject["progress"] = merge_progress(subject.value("progress", Json::array()), more["progress"]);
}

// Shards may have their checkouts in different folders.
bool is_same_subject(const Json& a, const Json& b) {
  const auto file = [](const Json& subject) {
    return subject.at("place").is_null()
               ? ""
               : std::filesystem::path(subject["place"].at("file").get<std::string>())
                     .filename()
                     .string();
  };
  return a.at("name") == b.at("name") && file(a) == file(b);
}

}  // namespace

Json read_report(const std::filesystem::path& path) {
  const auto refusal = [&](const std::string& reason) {
    return UsageError(fmt::format("cannot read the report {}: {}", path.string(), reason));
  };
  if (!std::filesystem::is_regular_file(path)) throw refusal("there is no such file");
  try {
    Json report = parse_json_file(path, limits::kReportBytes);
    if (report.at("format") > kReportFormat)
      throw UsageError("its format is newer than this rankcheck; upgrade it");
    // Merged with itself, it shows any field that it lacks.
    missing_shards(merge_reports({report, report}));
    return report;
  } catch (const Json::exception& error) {
    throw refusal(
        fmt::format("it is not what --json writes for check, mutate or fuzz: {}", error.what()));
  } catch (const std::runtime_error& error) {
    throw refusal(error.what());
  }
}

Json merge_reports(const std::vector<Json>& reports) {
  Json merged = reports.front();
  for (const Json& report : std::span(reports).subspan(1)) {
    if (report.at("interrupted") == true) merged["interrupted"] = true;
    for (const Json& shard : report.at("shards")) merged["shards"].push_back(shard);
    unite(merged.at("subjects"), report.at("subjects"), is_same_subject, merge_subject);
  }
  return merged;
}

// Several jobs may be split in the same way, so each share must be there as often as the others.
std::int64_t missing_shards(const Json& report) {
  std::map<int, std::map<int, std::int64_t>> copies;  // By count, then index.
  for (const Json& shard : report.at("shards")) ++copies[shard.at("count")][shard.at("index")];
  std::int64_t missing = -std::ssize(report["shards"]);
  for (const auto& [count, by_index] : copies)
    missing += count * std::ranges::max(std::views::values(by_index));
  return missing;
}

}  // namespace rankcheck
