#include "harness/report/json_report.h"

#include "harness/case/json.h"
#include "harness/case/names.h"
#include "harness/report/console.h"
#include "harness/report/figures.h"
#include "harness/report/mutants.h"
#include "harness/report/table.h"

namespace rankcheck {
namespace {

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json to_report(const Array& array) {
  return {{"shape", array.shape}, {"data", array.data}};
}

Json to_report(const SourcePlace& place) {
  if (place.file.empty()) return {};
  return {{"file", place.file},
          {"line", place.line},
          {"column", place.column},
          {"end_line", place.end_line},
          {"end_column", place.end_column}};
}

Json to_report(const std::vector<Place>& places) {
  Json json = Json::array();
  for (const Place& place : places) {
    json.push_back({{"file", place.file},
                    {"line", place.line},
                    {"what", place.what},
                    {"first_line", place.first_line},
                    {"source", place.source}});
  }
  return json;
}

Json to_report(const RankTrace& trace) {
  Json json{{"finished", trace.finished}, {"calls", Json::array()}};
  for (const RankTrace::Call& call : trace.calls) {
    json["calls"].push_back(
        {{"ordinal", call.ordinal}, {"call", call.text}, {"stuck", call.stuck}});
  }
  return json;
}

Json to_report(const FindingHistory& history) {
  const char* age = history.is_new ? "new" : "known";
  return {{"status", history.accepted_because.empty() ? age : "accepted"},
          {"accepted_because", text_or_null(history.accepted_because)},
          {"first_seen", history.first_seen},

          {"hits", history.hits}};
}

Json to_report(const CampaignResult& campaign) {
  Json json{{"progress", Json::array()}, {"fixed", Json::array()}};
  for (const Milestone& at : campaign.progress) {
    json["progress"].push_back({{"seconds", at.seconds},
                                {"cases", at.cases},
                                {"features", at.features},
                                {"corpus", at.corpus},
                                {"worker_bytes", at.worker_bytes}});
  }
  for (const FixedFinding& fixed : campaign.fixed) {
    json["fixed"].push_back({{"property", fixed.property},
                             {"cause", fixed.cause},
                             {"first_seen", fixed.first_seen},
                             {"case_file", fixed.case_file}});
  }
  return json;
}

Json to_report(const MutationResult& mutation) {
  Json json{{"untried_mutants", mutation.untried},
            {"killers", mutation.killers},
            {"mutants", Json::array()}};
  for (const MutantResult& mutant : mutation.mutants) {
    json["mutants"].push_back(
        {{"id", mutant.id},
         {"operator", mutant.operator_name},
         {"location", mutant.location},
         {"status", name_of(mutant.status)},
         {"place", to_report(mutant.place)},
         {"cases", mutant.cases},
         {"properties", mutant.properties},
         {"needs", mutant.needs},
         {"advice", text_or_null(mutant.advice)},
         {"killed_by_fixed_test",
          mutation.fixed_test_holds ? Json(mutant.killed_by_fixed_test) : Json()}});
    if (mutant.place_rank) json["mutants"].back()["place_rank"] = *mutant.place_rank;
  }
  return json;
}

Json to_report(const Tallies& tallies) {
  Json json{{"run", tallies.run},
            {"searched", tallies.searched},
            {"strict", tallies.strict},
            {"wants_several_ranks", tallies.wants_several_ranks},
            {"is_own_reference", tallies.is_own_reference},
            {"chosen_properties", tallies.chosen_properties},
            {"scale_patterns", tallies.scale_patterns},
            {"input_names", tallies.input_names},
            {"min_score", tallies.min_score},
            {"only_mutants", tallies.only_mutants},
            {"counted", tallies.counted},
            {"conclusive_on_several_ranks", tallies.conclusive_on_several_ranks},
            {"communicated", tallies.communicated},
            {"tensors", tallies.tensors},
            {"discards", tallies.discards},
            {"unmeasured", Json::object()},
            {"derived_remarks", tallies.derived_remarks},
            {"replicated_patterns", tallies.replicated_patterns},
            {"wanted_axes", tallies.wanted_axes}};
  for (const auto& [property, cases] : tallies.unjudged) {
    json["unjudged"][property] = {{"cases", cases},
                                  {"because", tallies.unjudged_because.at(property)}};
  }
  for (const auto& [dtype, reason] : tallies.unmeasured)
    json["unmeasured"][name_of(dtype)] = reason;
  if (const std::optional<Ruling>& bound = tallies.bound) {
    json["bound"] = {{"verdict", name_of(bound->verdict)}, {"reason", text_or_null(bound->reason)}};
  }
  return json;
}

Json to_report(const std::string& subject, const Finding& finding) {
  Json json{{"property", finding.property},
            {"cause", finding.cause},
            {"tensor", text_or_null(finding.tensor)},
            {"factor", text_or_null(finding.factor)},
            {"message", whole_message(finding)},
            {"explanation", finding.message},
            {"case_file", text_or_null(finding.case_file)},
            {"only_on_backend", text_or_null(finding.only_on_backend)},
            {"case", case_to_json(finding.smallest)},
            {"original_case", case_to_json(finding.original)},
            {"cases_to_find", finding.cases_to_find},
            {"seconds_to_find", finding.seconds_to_find},
            {"case_in_words", describe(finding.smallest)},
            {"signature", finding.signature},
            {"script_file", text_or_null(finding.script_file)},
            {"no_script_because", text_or_null(finding.no_script_because)},
            {"origin", text_or_null(finding.origin)},
            {"axis", text_or_null(finding.axis)},
            {"places", to_report(finding.places)},
            {"path", to_report(finding.path)},
            {"repair", text_or_null(finding.repair)},
            {"text", printable(describe(subject, finding))}};
  if (finding.history) json.update(to_report(*finding.history));
  for (const RankTrace& rank : finding.trace) json["trace"].push_back(to_report(rank));
  if (finding.exhibit && !finding.exhibit->expected.data.empty()) {
    json["label"] = finding.exhibit->label;
    json["expected"] = to_report(finding.exhibit->expected);
    json["got"] = to_report(finding.exhibit->got);
  }
  if (finding.exhibit && !finding.exhibit->pieces.empty()) json["pieces"] = finding.exhibit->pieces;
  if (const std::optional<PairMap>& map = finding.pair_map) {
    json["pair_map"] = {{"rows", map->row_input},
                        {"columns", map->column_input},
                        {"expected", to_report(map->expected)},
                        {"got", to_report(map->got)}};
  }
  return json;
}

Json to_report(const Coverage& coverage) {
  Json dtypes = Json::object();
  for (const auto& [dtype, tally] : coverage.dtypes) {
    dtypes[name_of(dtype)] = {{"cases", tally.cases},
                              {"inconclusive", tally.inconclusive},
                              {"discarded", tally.discarded}};
  }
  Json cells = Json::array();
  for (const auto& [cell, cases] : coverage.cases_by_world_size_and_dtype) {
    cells.push_back(
        {{"world_size", cell.first}, {"dtype", name_of(cell.second)}, {"cases", cases}});
  }
  return {{"world_sizes", coverage.world_sizes},
          {"cells", cells},
          {"dtypes", dtypes},
          {"properties", coverage.properties},
          {"most",
           {{"rows_on_a_rank", coverage.most_rows_on_a_rank},
            {"rows", coverage.most_rows},
            {"steps", coverage.most_steps}}},
          {"not_tried", coverage.not_tried},
          {"mesh", coverage.axis_sizes}};
}

Json to_report(const SubjectResult& result) {
  Json json{{"name", result.name},
            {"target", text_or_null(result.target)},
            {"label", shown_name(result)},
            {"verdict", name_of(result.verdict)},
            {"reason", text_or_null(result.reason)},
            {"reference", result.reference},
            {"place", to_report(result.place)},
            {"cases", result.cases},
            {"replayed", result.replayed},
            {"seconds", result.seconds},
            {"warnings", result.warnings},
            {"notes", result.notes},
            {"skipped", result.skipped},
            {"coverage", to_report(result.coverage)},
            {"probes", Json::array()},
            {"findings", Json::array()}};
  for (const Probe& probe : result.probes) {
    json["probes"].push_back(
        {{"claim", probe.claim}, {"holds", probe.holds}, {"detail", probe.detail}});
  }
  for (const Finding& finding : result.findings)
    json["findings"].push_back(to_report(shown_name(result), finding));
  if (result.mutation) json.update(to_report(*result.mutation));
  if (result.campaign) json.update(to_report(*result.campaign));
  json["tallies"] = to_report(result.tallies);
  return json;
}

}  // namespace

std::string whole_message(const Finding& finding) {
  return finding.detail.empty() ? finding.message : finding.message + "\n" + finding.detail;
}

Json json_of(const Coverage& coverage) {
  return to_report(coverage);
}

Json json_report(const Report& report) {
  Json json{{"format", kReportFormat},   {"seed", report.seed},
            {"backend", report.backend}, {"interrupted", report.interrupted},
            {"shards", Json::array()},   {"refusals", report.refusals},
            {"subjects", Json::array()}};
  for (const auto& [index, count, run] : report.shards) {
    json["shards"].push_back({{"index", index}, {"count", count}, {"run", run}});
  }
  for (const SubjectResult& result : report.subjects) json["subjects"].push_back(to_report(result));
  if (report.is_merged) json["missing_shards"] = report.missing_shards();
  return json;
}

}  // namespace rankcheck
