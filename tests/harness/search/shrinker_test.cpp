#include "harness/search/shrinker.h"

#include "harness/search/generator.h"
#include "harness/search/simplicity.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

using Predicate = std::function<bool(const Case&)>;

// Shrinks 40 different failing cases.
std::vector<Case> minima(const std::string& subject, const Predicate& fails) {
  const Space space = plan_of(subject).space;
  std::vector<Case> all;
  all.reserve(40);
  for (int seed = 0; seed < 40; ++seed) {
    all.push_back(shrink(space, generate_case(space, seed, 0, fails), [&](const Case& proposal) {
      EXPECT_TRUE(space.contains(proposal));
      return fails(proposal);
    }));
  }
  return all;
}

TEST(Shrinker, ReachesAMinimumThatNeedsSeveralChangesAtOnce) {
  const auto fails = [](const Case& each) {
    return each.world_size() >= 3 && each.rows()[1] > each.rows()[0] && each.rows()[0] > 0 &&
           !has_empty_rank(each) && each.dims.at("d") >= 5;
  };
  for (const Case& smallest : minima("clip/local", fails)) {
    EXPECT_THAT(smallest.rows(), testing::ElementsAre(1, 2, 1));
    EXPECT_EQ(smallest.dims.at("d"), 5);
    EXPECT_EQ(smallest.dtype, Dtype::float64);
    EXPECT_EQ(smallest.options.at("scale"), Option(1.0));
    EXPECT_FALSE(has_strided_input(smallest));
    EXPECT_EQ(smallest.schedule, 0);
  }
}

TEST(Shrinker, FindsTheSmallestAlignedWidth) {
  const auto fails = [](const Case& each) { return each.dims.at("d") % 8 == 0; };
  for (const Case& smallest : minima("clip/local", fails)) EXPECT_EQ(smallest.dims.at("d"), 8);
}

TEST(Shrinker, FindsAThresholdExactlyAndKeepsWhatTheFailureNeeds) {
  const auto fails = [](const Case& each) {
    return each.dims.at("channels") > 20 && each.groups() > 1 && each.group_size > 1 &&
           !has_empty_rank(each);
  };
  for (const Case& smallest : minima("syncbn/welford", fails)) {
    EXPECT_EQ(smallest.dims.at("channels"), 21);
    EXPECT_THAT(smallest.rows(), testing::ElementsAre(1, 1, 1, 1));
    EXPECT_EQ(smallest.group_size, 2);
    EXPECT_EQ(smallest.steps.size(), 1);
  }
}

TEST(Shrinker, KeepsToItsBudgetAndNeverTriesACaseTwice) {
  const Space space = plan_of("clip/local").space;
  const Case start =
      generate_case(space, 0, 0, [](const Case& each) { return each.world_size() > 5; });
  std::vector<Case> tried;
  const auto never = [&](const Case& proposal) {
    EXPECT_EQ(std::ranges::count(tried, proposal), 0);
    EXPECT_TRUE(is_simpler(space, proposal, start));
    tried.push_back(proposal);
    return false;
  };
  EXPECT_EQ(shrink(space, start, never, 100), start);
  EXPECT_EQ(tried.size(), 100);
}

}  // namespace
}  // namespace rankcheck
