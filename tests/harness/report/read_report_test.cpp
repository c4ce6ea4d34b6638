#include "harness/report/read_report.h"
#include <array>
#include "harness/report/console.h"
#include "harness/report/documents.h"
#include "harness/report/json_report.h"
#include "harness/report/mutants.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

Json report_with_findings() {
  Report report{
      .seed = UINT64_MAX, .backend = "sim", .shards = {{1, 2, "run"}}, .refusals = {"no"}};
  for (const char* name :
       {"faulty/no_rank_offset", "faulty/blocking_sends_in_a_cycle", "gather/padded"}) {
    report.subjects.push_back(check(built_in(name), {.cases = 20}));
  }
  report.subjects.back().mutation = {.mutants = {{.id = "a", .status = MutantStatus::killed}}};
  report.subjects.back().campaign = {.progress = {{.seconds = 1}}, .fixed = {{.cause = "cut"}}};
  return Json::parse(readable_json(json_report(report)));
}

TEST(ReadReport, GivesBackAllThatWasWritten) {
  const Json written = report_with_findings();
  EXPECT_EQ(Json::diff(written, json_report(report_from_json(written))), Json::array());
}

TEST(ReadReport, AVerdictThatWasWrittenIsNeverBettered) {
  Json written = report_with_findings();
  written["subjects"][2]["verdict"] = "inconclusive";
  written["subjects"][0]["verdict"] = "pass";
  const Report read = report_from_json(written);
  EXPECT_EQ(read.subjects[2].verdict, Verdict::inconclusive);
  EXPECT_EQ(read.subjects[0].verdict, Verdict::fail);
}

// Whether it was read. Any exception but a refusal fails the test.
bool reads_and_renders(const Json& json) {
  try {
    const Json report = json_report(report_from_json(json));
    return !(html_report(report) + junit_report(report) + github_summary(report)).empty();
  } catch (const UsageError&) {
    return false;
  }
}

TEST(ReadReport, DamageToAnyFieldIsRefusedOrHarmless) {
  const Json written = report_with_findings();
  const Json fields = written.flatten();
  const std::array<Json, 4> damages{Json(), "text", -1, Json::array()};
  std::size_t turn = 0;
  int refused = 0;
  for (const auto& [path, value] : fields.items()) {
    Json damaged = written;
    damaged[Json::json_pointer(path)] = damages[turn++ % damages.size()];
    refused += reads_and_renders(damaged) ? 0 : 1;
  }
  EXPECT_GT(refused, 100);
}

}  // namespace

}  // namespace rankcheck
