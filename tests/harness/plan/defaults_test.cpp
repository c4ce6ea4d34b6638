#include "harness/case/values.h"
#include "harness/plan/factor.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

TEST(Defaults, TheShortFormsOfTheFirstReleaseKeepTheirMeaning) {
  Subject subject = built_in("clip/local");
  subject.declaration = {
      .inputs = {{.name = "documents", .dims = {"k", "d"}, .folded = true, .numbered = true},
                 {.name = "images", .dims = {"d", "k"}, .ndim_option = "ndim"},
                 {.name = "second", .kind = Input::Kind::module, .tied_to = "first"},
                 choice("ndim", one_of({2L, 3L})),
                 choice("tied", one_of({false, true})),
                 choice("chunk_size", whole_between(1, 9))}};
  const Plan plan = make_plan(subject, {});
  Case test_case = case_of(plan, {5, 5}, {{"k", 3}, {"d", 4}}, {{"chunk_size", 2L}});
  const NamedArrays inputs = make_batch(plan.signature(), test_case).steps.front().inputs;
  EXPECT_EQ(inputs.at("documents").shape, (Shape{30, 4 + kNumberColumns}));
  EXPECT_EQ(inputs.at("images").shape, (Shape{10, 4}));
  EXPECT_EQ(factor_variables(plan.signature(), test_case, 0).at("chunks"), 3);
  EXPECT_TRUE(plan.replays_draws());

  const Form& second = plan.signature().inputs[2].form;
  EXPECT_EQ(second.same_as(test_case), "");
  test_case.options["tied"] = true;
  EXPECT_EQ(second.same_as(test_case), "first");
}

}  // namespace

}  // namespace rankcheck
