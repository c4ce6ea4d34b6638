#include <bit>

#include "fuzz/mutator.h"
#include "fuzz/rare_places.h"
#include "harness/base/text.h"
#include "harness/case/json.h"
#include "harness/search/cover.h"
#include "harness/search/generator.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

TEST(Mutator, KeepsCasesInTheirSpaceAndReadable) {
  Random random(1);
  for (const char* name : {"clip/local", "syncbn/welford", "gradcache/chunked", "gather/padded"}) {
    for (const Ranges& ranges : {Ranges(), Ranges{.world_sizes = {2, 5}, .rows = {3, 4}}}) {
      const Space space = make_plan(built_in(name), ranges).space;
      Case current = generate_case(space, 1, 0);
      for (int turn = 1; turn <= 300; ++turn) {
        const Case next = turn % 3 == 0
                              ? cross_cases(space, current, generate_case(space, 1, turn), random)
                              : mutate_case(space, current, random);
        ASSERT_NE(next, current);
        ASSERT_TRUE(space.contains(next)) << case_to_json(next);
        ASSERT_EQ(case_from_json(case_to_json(next)), next);
        current = next;
      }
    }
  }
}

TEST(RarePlaces, TheInnermostBranchDrawsMostOfTheEffort) {
  const Features everywhere{0};
  const Features outer{0, 4};
  const Features inner{0, 4, 8};
  RarePlaces places;
  Random random(1);
  for (int turn = 0; turn < 100; ++turn) places.add({.seed = 0}, everywhere, false);
  EXPECT_FALSE(places.pick(random));
  for (int turn = 0; turn < 20; ++turn) places.add({.seed = 1}, outer, false);
  places.add({.seed = 2}, inner, false);
  int of_inner = 0;
  for (int turn = 0; turn < 200; ++turn) {
    const Case picked = places.pick(random).value();
    ASSERT_NE(picked.seed, 0);
    of_inner += picked.seed == 2 ? 1 : 0;
    // Half of the changes leave the branch.
    const bool stays = picked.seed == 2 && turn % 2 == 0;
    places.add({.seed = stays ? 2U : 1U}, stays ? inner : outer, true);
  }
  EXPECT_GT(of_inner, 120);
}

constexpr int kItems = 8;

bool meets_all(const Demands& demands, unsigned chosen) {
  return std::ranges::all_of(demands, [&](const std::vector<int>& demand) {
    return std::ranges::any_of(demand, [&](int item) { return ((chosen >> item) & 1) != 0; });
  });
}

unsigned bits_of(const std::vector<int>& items) {
  unsigned bits = 0;
  for (const int item : items) bits |= 1U << item;
  return bits;
}

Demands random_demands(Random& random) {
  Demands demands(random.below(12));
  for (std::vector<int>& demand : demands) {
    std::set<int> items;
    for (int draw = 0; draw < 3; ++draw) items.insert(static_cast<int>(random.below(kItems)));
    demand.assign(items.begin(), items.end());
  }
  return demands;
}

TEST(Cover, TheSmallestHasNoSmallerAndTheGreedyNothingNeedless) {
  Random random(2);
  for (int turn = 0; turn < 200; ++turn) {
    const Demands demands = random_demands(random);
    const unsigned smallest = bits_of(smallest_cover(demands));
    EXPECT_TRUE(meets_all(demands, smallest));
    for (unsigned other = 0; other < 1U << kItems; ++other) {
      EXPECT_FALSE(std::popcount(other) < std::popcount(smallest) && meets_all(demands, other));
    }
    const std::vector<int> greedy = greedy_cover(demands, std::vector(kItems, 1.0));
    EXPECT_TRUE(meets_all(demands, bits_of(greedy)));
    for (const int item : greedy) EXPECT_FALSE(meets_all(demands, bits_of(greedy) ^ (1U << item)));
  }
}

}  // namespace
}  // namespace rankcheck
