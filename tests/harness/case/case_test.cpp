#include "harness/case/edit.h"
#include "harness/case/json.h"
#include "harness/case/values.h"
#include "harness/plan/factor.h"
#include "harness/search/generator.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

TEST(CaseJson, EveryGeneratedCaseSurvivesARoundTrip) {
  for (const char* name :
       {"syncbn/welford", "gradcache/chunked", "gather/padded", "faulty/labels_not_gathered"}) {
    const Plan plan = plan_of(name);
    for (int index = 0; index < 300; ++index) {
      const Case generated = generate_case(plan.space, 1, index);
      const Json text = Json::parse(readable_json(case_to_json(generated)));
      ASSERT_EQ(completed(case_from_json(text), plan.space), generated) << text.dump();
    }
  }
}

TEST(CaseJson, RefusalsNameTheField) {
  const auto reading = [](const std::string& fields) {
    return [=] { case_from_json(Json::parse(R"({"dtype": "float64", )" + fields + "}")); };
  };
  EXPECT_THAT(reading(R"("format": 2, "rows": [1])"), refuses_with("upgrade"));
  EXPECT_THAT(reading(R"("format": 1)"), refuses_with("rows is missing"));
  EXPECT_THAT(reading(R"("format": 1, "rows": [0, 0])"), refuses_with("rows must be"));
  EXPECT_THAT(reading(R"("format": 1, "rows": [1, -1])"), refuses_with("rows[1]"));
  EXPECT_THAT(reading(R"("format": 1, "rows": [1], "dims": {"d": 0})"), refuses_with("dims.d"));
  EXPECT_THAT(reading(R"("format": 1, "rows": [1], "sede": 3)"), refuses_with("sede"));
  EXPECT_THAT(reading(R"("format": 1, "rows": [1, 1, 1], "group_size": 2)"),
              refuses_with("divisor"));
}

// Saved cases depend on these numbers.
TEST(Values, TheRecipesNeverChange) {
  const Plan plan = plan_of("gather/padded");
  Case test_case = case_of(plan, {1}, {{"d", 2}});
  test_case.seed = 7;
  EXPECT_THAT(
      make_batch(plan.signature(), test_case).steps[0].inputs.at("x").data,
      ElementsAre(DoubleNear(-0.41058152122205, 1e-12), DoubleNear(-0.86875889320373, 1e-12)));
}

TEST(Values, DroppingARankLeavesTheOtherRowsAsTheyWere) {
  const Plan plan = plan_of("infonce/local");
  for (int index = 0; index < 200; ++index) {
    const Case whole =
        generate_case(plan.space, 2, index, [](const Case& each) { return each.world_size() > 1; });
    Case rest = whole;
    remove_rank(rest, 0);
    const Array before = make_batch(plan.signature(), whole).steps[0].inputs.at("queries");
    const Array after = make_batch(plan.signature(), rest).steps[0].inputs.at("queries");
    ASSERT_EQ(after, slice_rows(before, whole.rows()[0], total_rows(rest.rows())));
  }
}

TEST(Values, ListedNumbersAreCroppedWithTheirDim) {
  const Plan plan = plan_of("gather/padded");
  Case before = case_of(plan, {1, 1}, {{"d", 3}});
  before.inputs["x"] = {.recipe = Recipe::listed, .numbers = {{1, 2, 3}, {4, 5, 6}}};
  Case after = before;
  after.dims["d"] = 2;
  refit(plan.signature(), before, after);
  EXPECT_THAT(after.inputs["x"].numbers, ElementsAre(ElementsAre(1, 2), ElementsAre(4, 5)));
}

TEST(Factor, FollowsTheRulesOfArithmetic) {
  const Variables variables{{"W", 4}, {"N", 10}};
  EXPECT_DOUBLE_EQ(evaluate_factor("(N-1)/N", variables), 0.9);
  EXPECT_DOUBLE_EQ(evaluate_factor("1/W^2", variables), 1.0 / 16);
  EXPECT_DOUBLE_EQ(evaluate_factor(" 2 * ceil(N / W) - 1 ", variables), 5);
  for (const char* wrong : {"", "w", "W W", "(W", "1/"}) {
    EXPECT_THAT([&] { evaluate_factor(wrong, variables); }, refuses_with("cannot read the factor"));
  }
}

}  // namespace
}  // namespace rankcheck
