#include "harness/report/json_report.h"

#include "harness/case/names.h"
#include "harness/report/console.h"

namespace rankcheck {
namespace {

constexpr int kReportFormat = 1;

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json to_report(const Array& array) {
  return {{"shape", array.shape}, {"data", array.data}};
}

Json to_report(const Finding& finding) {
  Json json{{"property", finding.property},
            {"cause", finding.cause},
            {"tensor", text_or_null(finding.tensor)},
            {"factor", text_or_null(finding.factor)},
            {"message",
             finding.detail.empty() ? finding.message : finding.message + "\n" + finding.detail},
            {"case_file", text_or_null(finding.case_file)},
            {"only_on_backend", text_or_null(finding.only_on_backend)},
            {"case", case_to_json(finding.smallest)},
            {"original_case", case_to_json(finding.original)},
            {"cases_to_find", finding.cases_to_find}};
  if (finding.exhibit && !finding.exhibit->expected.data.empty()) {
    json["expected"] = to_report(finding.exhibit->expected);
    json["got"] = to_report(finding.exhibit->got);
  }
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
  return {{"world_sizes", coverage.world_sizes},
          {"dtypes", dtypes},
          {"properties", coverage.properties},
          {"not_tried", coverage.not_tried}};
}

Json to_report(const SubjectResult& result) {
  Json json{{"name", result.name},
            {"verdict", name_of(result.verdict)},
            {"reason", text_or_null(result.reason)},
            {"reference", result.reference},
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
  for (const Finding& finding : result.findings) json["findings"].push_back(to_report(finding));
  return json;
}

}  // namespace

Json json_report(std::uint64_t seed, const std::string& backend,
                 const std::vector<SubjectResult>& results, bool interrupted) {
  Json json{{"format", kReportFormat},
            {"seed", seed},
            {"backend", backend},
            {"interrupted", interrupted},
            {"subjects", Json::array()}};
  for (const SubjectResult& result : results) json["subjects"].push_back(to_report(result));
  return json;
}

}  // namespace rankcheck
