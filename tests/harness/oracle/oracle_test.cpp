#include "harness/oracle/outcome.h"
#include "harness/oracle/property.h"
#include "harness/oracle/shadowing.h"
#include "harness/plan/factor.h"
#include "properties/causes/factor_fit.h"
#include "properties/pair_map.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

Outcome judge(const Plan& plan, const Case& test_case, Effort effort = Effort::normal) {
  const std::vector<std::string> names = property_names();
  Trial trial(plan, test_case, effort);
  return evaluate(trial, {.properties = {names.begin(), names.end()}});
}

TEST(Tolerance, AGradientThatIsAThousandthOffFailsInFloat32) {
  const Plan plan = plan_of("faulty/gradient_a_thousandth_off");
  Case test_case = case_of(plan, {4, 4}, {{"d", 16}}, {{"scale", 10.0}});
  test_case.dtype = Dtype::float32;
  for (test_case.seed = 0; test_case.seed < 20; ++test_case.seed) {
    EXPECT_EQ(judge(plan, test_case).failure.value_or(Failure()).property, "gradient");
    EXPECT_FALSE(judge(plan_of("clip/local"), test_case).failure);
  }
}

TEST(Tolerance, APassThatRoundingCouldHideAFaultInIsInconclusive) {
  const Plan plan = plan_of("clip/local");
  Case test_case = case_of(plan, {4, 4}, {{"d", 16}}, {{"scale", 100.0}});
  EXPECT_FALSE(judge(plan, test_case, Effort::full).inconclusive);
  test_case.dtype = Dtype::bfloat16;
  EXPECT_TRUE(judge(plan, test_case, Effort::full).inconclusive);
}

TEST(Shadow, GradientsThatTheHarnessAveragesAreNotRounded) {
  const Plan plan = plan_of("gradcache/chunked");
  Case test_case = case_of(plan, {2, 2, 2}, {{"d", 9}, {"features", 6}}, {{"scale", 2.0}});
  test_case.dtype = Dtype::bfloat16;
  const auto shadow = shadow_of(Trial(plan, test_case, Effort::normal));
  ASSERT_FALSE(shadow->comparisons().empty());
  for (const Comparison& each : shadow->comparisons()) {
    if (each.expected->key.kind != Kind::gradient) continue;
    EXPECT_LT(each.error, 1e-9) << each.expected->key.name;
  }
}

TEST(Tolerance, ALongSumOfEqualTermsIsNoFault) {
  const Plan plan = plan_of("syncbn/two_pass");
  Case test_case = case_of(plan, {1, 1}, {{"height", 51319}}, {{"ndim", 3L}});
  test_case.upstream_layout = Layout::broadcast;
  for (test_case.seed = 0; test_case.seed < 8; ++test_case.seed) {
    test_case.inputs["x"].recipe = test_case.seed % 2 == 0 ? Recipe::gaussian : Recipe::one_hot;
    const Outcome outcome = judge(plan, test_case);
    EXPECT_FALSE(outcome.failure || outcome.inconclusive) << test_case.seed;
  }
}

TEST(Contract, TheKnownSyncBatchNormCaseHolds) {
  for (const char* name : {"syncbn/welford", "syncbn/two_pass", "faulty/subgroup_ignored"}) {
    const Plan plan = plan_of(name);
    Case test_case = case_of(plan, {8, 8, 8, 8}, {{"channels", 10}, {"height", 40}, {"width", 40}},
                             {{"ndim", 4L}, {"momentum", 1.0}, {"eps", 1e-5}});
    test_case.group_size = 2;
    const Outcome outcome = judge(plan, test_case, Effort::hasty);
    EXPECT_EQ(outcome.failure.has_value(), plan.subject.planted.has_value()) << name;
    EXPECT_FALSE(outcome.inconclusive || outcome.discarded_because);
  }
}

TEST(PairMap, RankOnesPositivesLieOnTheDiagonalFromColumnThree) {
  const Plan plan = plan_of("faulty/no_rank_offset");
  Trial on_basis(plan, basis_case(plan, case_of(plan, {3, 3})).value_or(Case()));
  const PairMap map = wrong_pair_map(on_basis).value_or(PairMap());
  ASSERT_THAT(map.expected.shape, testing::ElementsAre(6, 6));
  for (int row = 3; row < 6; ++row) {
    for (int column = 0; column < 6; ++column) {
      EXPECT_EQ(map.expected.data[(row * 6) + column] < 0, row == column);
    }
    EXPECT_GT(map.got.data[(row * 6) + row], 0);
  }
}

TEST(FactorFit, NamesTheFactorThatFitsEveryCase) {
  const auto fit = [](const std::string& truth) {
    std::vector<Ratio> ratios;
    for (const auto& [ranks, rows] : {std::pair{3.0, 2.0}, {4.0, 3.0}, {2.0, 5.0}}) {
      const Variables variables{{"W", ranks}, {"n", rows}, {"N", ranks * rows}};
      ratios.push_back(
          {.value = evaluate_factor(truth, variables), .slack = 1e-9, .variables = variables});
    }
    return fit_factor(ratios, {}).value_or("none");
  };
  for (const char* factor :
       {"W", "1/W", "(N-1)/N", "1/n", "2", "0.5", "1/3", "1.001", "-1", "2/W"}) {
    EXPECT_EQ(fit(factor), factor);
  }
  EXPECT_EQ(fit("W+N^2"), "none");
}

}  // namespace
}  // namespace rankcheck
