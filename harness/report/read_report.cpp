#include "harness/report/read_report.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>
#include "harness/base/json_field.h"
#include "harness/case/json.h"
#include "harness/case/limits.h"
#include "harness/case/names.h"
#include "harness/report/console.h"
#include "harness/report/json_report.h"
#include "harness/report/mutants.h"
#include "harness/report/verdict.h"
#include "harness/report/words/calls.h"

namespace rankcheck {
namespace {

int count_in(const Field& field) {
  return static_cast<int>(field.whole(0, std::numeric_limits<int>::max()));
}

// Absent and null are both empty.
std::string text_in(const Field& object, const std::string& key) {
  const std::optional<Field> field = object.find(key);
  return !field || field->json().is_null() ? "" : field->text();
}

template <typename Texts>
void read_texts(const Field& list, Texts& texts) {
  for (const Field& item : list.items()) texts.insert(texts.end(), item.text());
}

template <typename Enum>
Enum one_named(const Field& field, std::initializer_list<Enum> values) {
  std::vector<std::string> names;
  for (const Enum value : values) {
    if (names.emplace_back(name_of(value)) == field.text()) return value;
  }
  field.reject(fmt::format("one of {}", fmt::join(names, ", ")));
}

Ruling read_ruling(const Field& field) {
  return {.verdict = one_named(field.at("verdict"), {Verdict::pass, Verdict::fail, Verdict::error,
                                                     Verdict::inconclusive}),
          .reason = text_in(field, "reason")};
}

SourcePlace read_place(const Field& field) {
  if (field.json().is_null()) return {};
  return {.file = field.at("file").text(),
          .line = count_in(field.at("line")),
          .column = count_in(field.at("column")),
          .end_line = count_in(field.at("end_line")),
          .end_column = count_in(field.at("end_column"))};
}

// JSON has no NaN or infinity, and holds null for them.
Array read_array(const Field& field) {
  Array array;
  for (const Field& size : field.at("shape").items()) array.shape.push_back(count_in(size));
  for (const Field& item : field.at("data").items()) {
    array.data.push_back(item.json().is_null() ? std::nan("") : item.number());
  }
  return array;
}

RankTrace read_trace(const Field& field) {
  RankTrace trace{.finished = field.at("finished").flag()};
  for (const Field& call : field.at("calls").items()) {
    trace.calls.push_back({.ordinal = count_in(call.at("ordinal")),
                           .text = call.at("call").text(),
                           .stuck = call.at("stuck").flag()});
  }
  return trace;
}

// `message` holds the explanation and then the detail. The first release wrote no `explanation`,
// so there the detail is known only where it is the trace.
void read_message(const Field& field, Finding& finding) {
  const std::string whole = field.at("message").text();
  finding.message = field.find("explanation") ? field.at("explanation").text() : whole;
  if (const std::string calls = "\n" + describe(finding.trace);
      !finding.trace.empty() && finding.message.ends_with(calls)) {
    finding.message.resize(finding.message.size() - calls.size());
  }
  finding.detail = whole.substr(std::min(whole.size(), finding.message.size() + 1));
}

std::vector<Place> read_places(const Field& finding, const std::string& key) {
  std::vector<Place> places;
  const std::optional<Field> list = finding.find(key);
  for (const Field& each : list ? list->items() : std::vector<Field>()) {
    places.push_back({.file = each.at("file").text(),
                      .line = count_in(each.at("line")),
                      .what = each.at("what").text(),
                      .first_line = count_in(each.at("first_line"))});
    read_texts(each.at("source"), places.back().source);
  }
  return places;
}

Finding read_finding(const Field& field) {
  Finding finding{.property = field.at("property").text(),
                  .cause = field.at("cause").text(),
                  .tensor = text_in(field, "tensor"),
                  .factor = text_in(field, "factor"),
                  .smallest = case_from_json(field.at("case").json()),
                  .original = case_from_json(field.at("original_case").json()),
                  .cases_to_find = count_in(field.at("cases_to_find")),
                  .seconds_to_find = field.at("seconds_to_find").number(),
                  .case_file = text_in(field, "case_file"),
                  .only_on_backend = text_in(field, "only_on_backend"),
                  .signature = field.at("signature").text(),
                  .script_file = text_in(field, "script_file"),
                  .no_script_because = text_in(field, "no_script_because"),
                  .origin = text_in(field, "origin"),
                  .text = field.at("text").text(),
                  .axis = text_in(field, "axis"),
                  .places = read_places(field, "places"),
                  .path = read_places(field, "path"),
                  .repair = text_in(field, "repair")};
  if (const auto trace = field.find("trace")) {
    for (const Field& rank : trace->items()) finding.trace.push_back(read_trace(rank));
  }
  read_message(field, finding);
  if (const auto expected = field.find("expected")) {
    finding.exhibit = {.label = field.at("label").text(),
                       .expected = read_array(*expected),
                       .got = read_array(field.at("got"))};
  }
  if (const auto pieces = field.find("pieces")) {
    Exhibit& exhibit = finding.exhibit ? *finding.exhibit : finding.exhibit.emplace();
    for (const Field& line : pieces->items()) read_texts(line, exhibit.pieces.emplace_back());
  }
  if (const auto map = field.find("pair_map")) {
    finding.pair_map = {.row_input = map->at("rows").text(),
                        .column_input = map->at("columns").text(),
                        .expected = read_array(map->at("expected")),
                        .got = read_array(map->at("got"))};
  }
  if (const auto status = field.find("status")) {
    finding.history = {.is_new = status->text() == "new",
                       .first_seen = field.at("first_seen").text(),
                       .accepted_because = text_in(field, "accepted_because"),
                       .hits = count_in(field.at("hits"))};
  }
  return finding;
}

Coverage read_coverage(const Field& field) {
  Coverage coverage;
  for (const Field& size : field.at("world_sizes").items())
    coverage.world_sizes.insert(count_in(size));
  for (const Field& cell : field.at("cells").items()) {
    const std::pair key(count_in(cell.at("world_size")), parse_dtype(cell.at("dtype").text()));
    coverage.cases_by_world_size_and_dtype[key] = count_in(cell.at("cases"));
  }
  for (const auto& [dtype, tally] : field.at("dtypes").members()) {
    coverage.dtypes[parse_dtype(dtype)] = {.cases = count_in(tally.at("cases")),
                                           .inconclusive = count_in(tally.at("inconclusive")),
                                           .discarded = count_in(tally.at("discarded"))};
  }
  for (const auto& [name, count] : field.at("properties").members()) {
    coverage.properties[name] = count_in(count);
  }
  read_texts(field.at("not_tried"), coverage.not_tried);
  if (const auto mesh = field.find("mesh")) {
    for (const auto& [axis, sizes] : mesh->members()) {
      for (const Field& size : sizes.items()) coverage.axis_sizes[axis].insert(count_in(size));
    }
  }
  if (const auto most = field.find("most")) {
    coverage.most_rows_on_a_rank = count_in(most->at("rows_on_a_rank"));
    coverage.most_rows = count_in(most->at("rows"));
    coverage.most_steps = count_in(most->at("steps"));
  }
  return coverage;
}

MutationResult read_mutation(const Field& field) {
  MutationResult mutation{.untried = count_in(field.at("untried_mutants"))};
  read_texts(field.at("killers"), mutation.killers);
  for (const Field& each : field.at("mutants").items()) {
    MutantResult& mutant = mutation.mutants.emplace_back(MutantResult{
        .id = each.at("id").text(),
        .operator_name = each.at("operator").text(),
        .location = each.at("location").text(),
        .place = read_place(each.at("place")),
        .status = one_named(each.at("status"), {MutantStatus::killed, MutantStatus::survived,
                                                MutantStatus::equivalent}),
        .cases = count_in(each.at("cases")),
        .advice = text_in(each, "advice")});
    read_texts(each.at("properties"), mutant.properties);
    read_texts(each.at("needs"), mutant.needs);
    if (const auto rank = each.find("place_rank")) mutant.place_rank = count_in(*rank);
    const Field fixed = each.at("killed_by_fixed_test");
    if (fixed.json().is_null()) continue;
    mutation.fixed_test_holds = true;
    mutant.killed_by_fixed_test = fixed.flag();
  }
  return mutation;
}

CampaignResult read_campaign(const Field& field) {
  CampaignResult campaign;
  for (const Field& at : field.at("progress").items()) {
    campaign.progress.push_back(
        {.seconds = at.at("seconds").number(),
         .cases = count_in(at.at("cases")),
         .features = count_in(at.at("features")),
         .corpus = count_in(at.at("corpus")),
         .worker_bytes = at.at("worker_bytes").whole(0, std::int64_t{1} << 53)});
  }
  for (const Field& fixed : field.at("fixed").items()) {
    campaign.fixed.push_back({.property = fixed.at("property").text(),
                              .cause = fixed.at("cause").text(),
                              .first_seen = fixed.at("first_seen").text(),
                              .case_file = fixed.at("case_file").text()});
  }
  return campaign;
}

Tallies read_tallies(const Field& field) {
  Tallies tallies{.run = field.at("run").text(),
                  .searched = field.at("searched").flag(),
                  .strict = field.at("strict").flag(),
                  .wants_several_ranks = field.at("wants_several_ranks").flag(),
                  .is_own_reference = field.at("is_own_reference").flag(),
                  .min_score = field.at("min_score").number(),
                  .only_mutants = field.at("only_mutants").text(),
                  .counted = field.at("counted").flag(),
                  .conclusive_on_several_ranks = field.at("conclusive_on_several_ranks").flag(),
                  .communicated = field.at("communicated").flag()};
  read_texts(field.at("chosen_properties"), tallies.chosen_properties);
  read_texts(field.at("scale_patterns"), tallies.scale_patterns);
  read_texts(field.at("input_names"), tallies.input_names);
  read_texts(field.at("tensors"), tallies.tensors);
  read_texts(field.at("derived_remarks"), tallies.derived_remarks);
  for (const auto& [reason, count] : field.at("discards").members()) {
    tallies.discards[reason] = count_in(count);
  }
  for (const auto& [dtype, reason] : field.at("unmeasured").members()) {
    tallies.unmeasured[parse_dtype(dtype)] = reason.text();
  }
  if (const auto unjudged = field.find("unjudged")) {
    for (const auto& [property, each] : unjudged->members()) {
      tallies.unjudged[property] = count_in(each.at("cases"));
      tallies.unjudged_because[property] = each.at("because").text();
    }
  }
  if (const auto axes = field.find("wanted_axes")) {
    read_texts(*axes, tallies.wanted_axes);
    read_texts(field.at("replicated_patterns"), tallies.replicated_patterns);
  }
  if (const auto bound = field.find("bound")) tallies.bound = read_ruling(*bound);
  return tallies;
}

// A verdict that was written down is never bettered: not for lack of tallies, and not by rules that
// have changed since.
void keep_verdict(const Ruling& written, SubjectResult& result) {
  conclude(result);
  if (result.tallies.counted && result.verdict == written.verdict) return;
  result.tallies.bound = worse_of(written, result.tallies.bound.value_or(Ruling()));
  conclude(result);
}

SubjectResult read_subject(const Field& field) {
  SubjectResult result{.name = field.at("name").text(),
                       .reference = field.at("reference").text(),
                       .cases = count_in(field.at("cases")),
                       .replayed = count_in(field.at("replayed")),
                       .seconds = field.at("seconds").number(),
                       .coverage = read_coverage(field.at("coverage")),
                       .place = read_place(field.at("place")),
                       .label = text_in(field, "label")};
  if (result.label == result.name) result.label.clear();
  result.target = field.find("target") ? text_in(field, "target") : result.place.file;
  read_texts(field.at("warnings"), result.warnings);
  read_texts(field.at("notes"), result.notes);
  read_texts(field.at("skipped"), result.skipped);
  for (const Field& probe : field.at("probes").items()) {
    result.probes.push_back({.claim = probe.at("claim").text(),
                             .holds = probe.at("holds").flag(),
                             .detail = probe.at("detail").text()});
  }
  for (const Field& each : field.at("findings").items())
    result.findings.push_back(read_finding(each));
  if (field.find("mutants")) result.mutation = read_mutation(field);
  if (field.find("progress")) result.campaign = read_campaign(field);
  if (const auto tallies = field.find("tallies")) result.tallies = read_tallies(*tallies);
  keep_verdict(read_ruling(field), result);
  return result;
}

// The first release did not name its runs. Their seeds tell most of them apart, though the shards
// of a campaign may each have their own.
std::string name_for_run(const Report& report) {
  const bool is_campaign = !report.subjects.empty() && report.subjects.front().campaign;
  return is_campaign ? "a campaign" : fmt::format("seed {} on {}", report.seed, report.backend);
}

}  // namespace

Report report_from_json(const Json& json) {
  constexpr int kMostShards = 1'000'000;
  const Field root(json, "", "a report");
  if (root.at("format").whole(1, std::numeric_limits<int>::max()) > kReportFormat) {
    throw UsageError("its format is newer than this rankcheck; upgrade it");
  }
  const Field seed = root.at("seed");
  if (!seed.json().is_number_unsigned()) seed.reject("a whole number");
  Report report{.seed = seed.json().get<std::uint64_t>(),
                .backend = root.at("backend").text(),
                .interrupted = root.at("interrupted").flag()};
  for (const Field& each : root.at("subjects").items())
    report.subjects.push_back(read_subject(each));
  if (const auto refusals = root.find("refusals")) read_texts(*refusals, report.refusals);
  for (const Field& shard : root.at("shards").items()) {
    const auto count = static_cast<int>(shard.at("count").whole(1, kMostShards));
    report.shards.push_back(
        {.index = static_cast<int>(shard.at("index").whole(0, count - 1)),
         .count = count,
         .run = shard.find("run") ? shard.at("run").text() : name_for_run(report)});
  }
  return report;
}

Report read_report(const std::filesystem::path& path) {
  const auto refusal = [&](const std::string& reason) {
    return UsageError(fmt::format("cannot read the report {}: {}", path.string(), reason));
  };
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) throw refusal("there is no such file");
  std::string context;
  try {
    const Json json = parse_json_file(path, limits::kReportBytes);
    context = "it is not what --json writes for check, replay, mutate or fuzz: ";
    return report_from_json(json);
  } catch (const UsageError& error) {
    throw refusal(context + error.what());
  }
}

}  // namespace rankcheck
