#include "harness/simulator/issue_order.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "harness/base/random.h"

namespace rankcheck {
namespace {

bool has_cycle(const IssueOrder& order, bool only_on_nccl = true) {
  return std::ranges::count(order.stuck_calls(only_on_nccl), true) > 0;
}

// Each rank sends to the next, and then receives from the one before.
IssueOrder ring(int ranks, int batch, bool on_nccl = true) {
  IssueOrder order;
  for (int rank = 0; rank < ranks; ++rank) order.new_meeting();
  for (int rank = 0; rank < ranks; ++rank) {
    order.put(order.add(rank, batch, on_nccl), rank);
    order.put(order.add(rank, batch, on_nccl), (rank + ranks - 1) % ranks);
  }
  return order;
}

TEST(IssueOrder, ARingIsACycleUnlessItsCallsAreBatchedOrNotOnNccl) {
  for (const int ranks : {2, 3, 7}) {
    EXPECT_TRUE(has_cycle(ring(ranks, 0)));
    EXPECT_FALSE(has_cycle(ring(ranks, 1)));
    EXPECT_FALSE(has_cycle(ring(ranks, 0, /*on_nccl=*/false)));
    EXPECT_TRUE(has_cycle(ring(ranks, 0, /*on_nccl=*/false), /*only_on_nccl=*/false));
  }
}

TEST(IssueOrder, RanksThatKeepToOneOrderHaveNoCycleUntilTwoSwapAPair) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    IssueOrder order;
    for (int call = 0; call < 12; ++call) {
      const int meeting = order.new_meeting();
      for (int rank = 0; rank < 5; ++rank) {
        if (random.below(2) == 0) order.put(order.add(rank, 0, true), meeting);
      }
    }
    EXPECT_FALSE(has_cycle(order)) << seed;
    const std::array pair{order.new_meeting(), order.new_meeting()};
    for (const int rank : {0, 1}) {
      order.put(order.add(rank, 0, true), pair.at(rank));
      order.put(order.add(rank, 0, true), pair.at(1 - rank));
    }
    EXPECT_TRUE(has_cycle(order)) << seed;
  }
}

}  // namespace
}  // namespace rankcheck
