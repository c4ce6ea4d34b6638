#include "harness/report/merge.h"
#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>
#include "harness/base/random.h"
#include "harness/report/json_report.h"
#include "harness/report/read_report.h"
#include "harness/report/verdict.h"
#include "harness/runner/ledger.h"
#include "harness/search/generator.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

// One subject's cases with what they showed, made up so that every rule of the verdict comes up.
struct Work {
  Plan plan;
  Settings settings;
  std::vector<std::pair<Case, Outcome>> cases;
};

Work any_work(Random& random) {
  const auto chance = [&] { return std::array{0.0, 0.0, 0.1, 0.6, 1.0}[random.below(5)]; };
  Subject subject = built_in("clip/local");
  if (random.below(3) == 0) subject.declaration.skip = {"rare"};
  Work work{.plan = make_plan(subject, {.world_sizes = {1, 2}}),
            .settings = {.strict = random.below(3) == 0}};
  const double discards = chance();
  const double blurs = chance();
  const double talks = 1 - chance();
  const double fails = random.below(4) == 0 ? 0.05 : 0;
  for (int index = static_cast<int>(random.below(40)); index > 0; --index) {
    Outcome outcome{.inconclusive = random.uniform() < blurs,
                    .judged = {"value"},
                    .tensors = {random.below(30) == 0 ? "rare" : "loss"},
                    .communicated = random.uniform() < talks};
    if (random.uniform() < discards) outcome = {.discarded_because = "raises"};
    if (random.uniform() < fails) outcome.failure = incomplete_run(Raised());
    work.cases.emplace_back(generate_case(work.plan.space, 1, index), outcome);
  }
  return work;
}

// As a process would write it and `report` read it.
Report report_of(const Work& work, const std::function<bool(int)>& takes, Shard shard,
                 bool cut_short) {
  Ledger ledger(work.plan, work.settings);
  ledger.result.tallies.searched = true;
  ledger.result.tallies.run = "run";
  for (int index = 0; index < std::ssize(work.cases); ++index) {
    if (!takes(index)) continue;
    const auto& [test_case, outcome] = work.cases[index];
    ledger.record(test_case, outcome);
    ++ledger.result.cases;
    if (outcome.failure)
      ledger.result.findings.push_back({.smallest = test_case, .original = test_case});
  }
  ledger.close(cut_short);
  const Report report{.shards = {{shard.index, shard.count, "run"}}, .subjects = {ledger.result}};
  return report_from_json(Json::parse(readable_json(json_report(report))));
}

// In any order and grouping, with partial merges written down on the way.
Report merged_somehow(std::vector<Report> reports, Random& random) {
  while (true) {
    std::swap(reports.back(), reports[random.below(reports.size())]);
    const auto first = reports.begin() + static_cast<std::ptrdiff_t>(random.below(reports.size()));
    Report merged = merge_reports({first, reports.end()});
    if (first == reports.begin()) return merged;
    reports.erase(first, reports.end());
    reports.push_back(report_from_json(json_report(merged)));
  }
}

struct Shards {
  std::vector<Report> reports;
  bool some_are_lost = false;
  bool some_judged_nothing = false;
};

Shards split(const Work& work, Random& random, bool with_accidents) {
  const int count = 1 + static_cast<int>(random.below(5));
  const Random owners(random.next());
  Shards shards;
  for (int shard = 0; shard < count; ++shard) {
    const std::uint64_t accident = with_accidents ? random.below(6) : 5;
    const bool cut_short = accident == 1 || accident == 2;
    const std::uint64_t end = cut_short ? random.below(10) : work.cases.size();
    const auto takes = [&](int index) {
      return std::cmp_less(index, end) && std::cmp_equal(owners.at(index).below(count), shard);
    };
    Report report = report_of(work, takes, {shard, count}, cut_short);
    report.interrupted = accident == 1;
    shards.some_are_lost |= accident <= 1;
    shards.some_judged_nothing |=
        cut_short && report.subjects.front().verdict == Verdict::inconclusive;
    if (accident != 0) shards.reports.push_back(report);
  }
  return shards;
}

TEST(Merge, ShardsGiveTheVerdictAndStatusOfOneRun) {
  Random random(1);
  std::set<ExitStatus> seen;
  for (int turn = 0; turn < 400; ++turn) {
    const Work work = any_work(random);
    const Report whole = report_of(work, [](int) { return true; }, {}, false);
    const Report merged = merged_somehow(split(work, random, false).reports, random);
    ASSERT_EQ(merged.status(), whole.status()) << turn;
    ASSERT_EQ(merged.subjects.size(), 1);
    ASSERT_EQ(merged.subjects[0].reason, whole.subjects[0].reason) << turn;
    ASSERT_EQ(merged.subjects[0].warnings, whole.subjects[0].warnings) << turn;
    seen.insert(whole.status());
  }
  EXPECT_THAT(seen, testing::ElementsAre(kAllHold, kFindings, kMisuse, kNothingChecked));
}

TEST(Merge, LostAndInterruptedShardsNeverPassAndNoFindingIsLost) {
  Random random(2);
  int passes = 0;
  for (int turn = 0; turn < 600; ++turn) {
    const Shards shards = split(any_work(random), random, true);
    if (shards.reports.empty()) continue;
    const bool has_finding = std::ranges::any_of(
        shards.reports, [](const Report& each) { return !each.subjects[0].findings.empty(); });
    const bool passed = merged_somehow(shards.reports, random).status() == kAllHold;
    ASSERT_FALSE(passed && (shards.some_are_lost || shards.some_judged_nothing || has_finding))
        << turn;
    passes += passed ? 1 : 0;
  }
  EXPECT_GT(passes, 10);
}

Report with(Verdict verdict, const std::string& run) {
  SubjectResult result{.name = "loss", .tallies = {.run = run, .bound = Ruling{verdict, "so"}}};
  conclude(result);
  return {.subjects = {result}};
}

TEST(Merge, OfTwoRunsTheWorseVerdictStands) {
  const Report good = with(Verdict::pass, "one");
  const Report unclear = with(Verdict::inconclusive, "other");
  EXPECT_EQ(merge_reports({good, unclear}).status(), kNothingChecked);
  EXPECT_EQ(merge_reports({unclear, good}).status(), kNothingChecked);
  EXPECT_EQ(merge_reports({with(Verdict::fail, "third"), unclear, good}).status(), kFindings);
}

TEST(Merge, AnAcceptanceInOneReportDoesNotCoverAFindingInAnother) {
  Report accepted = with(Verdict::pass, "one");
  accepted.subjects[0].findings = {{.smallest = case_of(plan_of("clip/local"), {1, 1}),
                                    .history = FindingHistory{.accepted_because = "known"}}};
  Report fresh = accepted;
  fresh.subjects[0].findings[0].history = FindingHistory();
  EXPECT_EQ(merge_reports({accepted, accepted}).status(), kAllHold);
  EXPECT_EQ(merge_reports({accepted, fresh}).status(), kFindings);
}

}  // namespace

}  // namespace rankcheck
