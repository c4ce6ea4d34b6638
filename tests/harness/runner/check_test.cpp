#include "harness/oracle/property.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

TEST(Check, RunsASubjectInsideAGoogleTestBinary) {
  const SubjectResult result = check(built_in("clip/spliced"), {.cases = 50});
  EXPECT_EQ(result.verdict, Verdict::pass) << describe(result);
  EXPECT_EQ(result.cases, 50);
}

TEST(Check, EachPropertyByItselfFailsOnSomePlantedFault) {
  const std::map<std::string, std::vector<std::string>> faults{
      {"completes", {"raises_without_affine"}},
      {"collectives", {"blocking_sends_in_a_cycle"}},
      {"value", {"gather_discarded"}},
      {"gradient", {"spliced_with_local_loss"}},
      {"mask", {"no_rank_offset", "exposed_mask_keeps_itself"}},
      {"descent", {"spliced_without_factor", "wrong_custom_backward", "broken_on_one_rank"}},
      {"state", {"biased_running_variance"}},
      {"replicas", {"queue_of_own_rows"}},
      {"determinism", {"input_overwritten", "rows_in_order_of_arrival"}}};
  for (const std::string& property : property_names()) {
    for (const std::string& fault : faults.at(property)) {
      const SubjectResult result =
          check(built_in("faulty/" + fault),
                {.cases = 60, .properties = {property}, .finds_places = false});
      EXPECT_THAT(result.findings,
                  testing::ElementsAre(testing::Field(&Finding::property, property)))
          << fault;
    }
  }
}

TEST(Check, AFaultPassesThePropertiesThatItDoesNotBreak) {
  const SubjectResult result =
      check(built_in("faulty/spliced_without_factor"), {.cases = 60, .properties = {"value"}});
  EXPECT_EQ(result.verdict, Verdict::pass) << describe(result);
}

TEST(Check, FindingsAreTheSameForAnyNumberOfWorkers) {
  for (const char* name : {"faulty/channels_past_64_skipped", "faulty/empty_rank_returns_early"}) {
    const SubjectResult one = check(built_in(name), {.seed = 4, .jobs = 1, .finds_places = false});
    const SubjectResult three =
        check(built_in(name), {.seed = 4, .jobs = 3, .finds_places = false});
    ASSERT_EQ(one.findings.size(), 1);
    EXPECT_EQ(describe(one), describe(three));
    EXPECT_EQ(one.findings[0].cases_to_find, three.findings.at(0).cases_to_find);
    EXPECT_EQ(one.coverage.properties, three.coverage.properties);
  }
}

}  // namespace
}  // namespace rankcheck
