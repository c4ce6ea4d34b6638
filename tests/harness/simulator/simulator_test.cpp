#include "harness/simulator/simulator.h"

#include <ATen/ATen.h>

#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"
#include "harness/report/words/calls.h"
#include "harness/report/words/failures.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

using Tensors = std::vector<at::Tensor>;
using testing::AllOf;
using testing::HasSubstr;

struct Simulated {
  struct InWords {
    std::string cause;
    std::string message;
    std::string detail;
  } failure;
  std::set<std::string> warnings;
};

Simulated simulate(int ranks, const std::function<void(const Group&, int)>& body,
                   std::uint32_t schedule = 0) {
  Simulator simulator(ranks, schedule);
  simulator.run([&](int rank) {
    try {
      body(world_group(), rank);
    } catch (const std::exception& error) {
      simulator.fail(incomplete_run(Raised{.message = error.what()}));
    }
  });
  Simulated result;
  if (const std::optional<Failure>& failure = simulator.failure()) {
    result.failure = {failure->shown_cause(), describe(*failure), detail_of(*failure)};
  }
  for (const CallWarning& each : simulator.warnings()) result.warnings.insert(describe(each));
  return result;
}

at::Tensor filled(double value, at::IntArrayRef shape = {2, 3}) {
  return at::full(shape, value, at::kDouble);
}

void all_reduce(const Group& group, const at::Tensor& tensor) {
  Tensors buffer{tensor};
  group->allreduce(buffer)->wait();
}

TEST(Simulator, SubgroupsReduceApart) {
  for (std::uint32_t schedule = 0; schedule < 10; ++schedule) {
    const auto body = [](const Group&, int rank) {
      const Group even = new_group({0, 2, 4});
      const Group odd = new_group({1, 3});
      const at::Tensor sum = filled(rank);
      all_reduce(rank % 2 == 0 ? even : odd, sum);
      EXPECT_TRUE(sum.equal(filled(rank % 2 == 0 ? 6 : 4)));
    };
    EXPECT_EQ(simulate(5, body, schedule).failure.message, "");
  }
}

TEST(Simulator, AResultIsNaNUntilItIsWaitedFor) {
  const Simulated result = simulate(2, [](const Group& world, int rank) {
    Tensors own{filled(rank)};
    std::vector<Tensors> all{{filled(0), filled(0)}};
    const auto work = world->allgather(all, own);
    world->barrier()->wait();
    EXPECT_TRUE(all[0][1].isnan().all().item<bool>());
    work->wait();
    EXPECT_TRUE(all[0][1].equal(filled(1)));
  });
  EXPECT_EQ(result.failure.message, "");
}

TEST(Simulator, ASkippedCollectiveIsADeadlockThatNamesEachRanksCall) {
  const Simulated result = simulate(3, [](const Group& world, int rank) {
    const CallSite site;
    if (rank != 1) all_reduce(world, filled(0));
  });
  EXPECT_EQ(result.failure.cause, "deadlock");
  EXPECT_THAT(result.failure.detail,
              AllOf(HasSubstr("rank 1, finished: made no calls"),
                    HasSubstr("all_reduce([2, 3] float64, sum) at simulator_test.cpp:")));
}

TEST(Simulator, RanksThatDisagreeAreAMismatch) {
  const std::map<std::string, std::function<void(const Group&, int)>> disagreements{
      {"operations",
       [](const Group& world, int rank) {
         if (rank == 0) world->barrier()->wait();
         if (rank == 1) all_reduce(world, filled(0));
       }},
      {"roots",
       [](const Group& world, int rank) {
         Tensors buffer{filled(0)};
         world->broadcast(buffer, {.rootRank = rank})->wait();
       }},
      {"groups",
       [](const Group&, int rank) { all_reduce(new_group({rank, 1 - rank}), filled(0)); }},
      {"float32",
       [](const Group& world, int rank) {
         all_reduce(world, filled(0).to(rank == 0 ? at::kFloat : at::kDouble));
       }},
      {"[3, 2]",
       [](const Group& world, int rank) { all_reduce(world, filled(0, {2 + rank, 3 - rank})); }}};
  for (const auto& [word, body] : disagreements) {
    const Simulated result = simulate(2, body);
    EXPECT_EQ(result.failure.cause, "mismatch") << word;
    EXPECT_THAT(result.failure.message, HasSubstr(word));
  }
}

TEST(Simulator, ABufferThatABackendWouldMisreadIsAFinding) {
  const auto transposed_on = [](int ranks) {
    return simulate(2, [=](const Group& world, int rank) {
      all_reduce(world, rank < ranks ? filled(0, {3, 2}).t() : filled(0));
    });
  };
  EXPECT_EQ(transposed_on(1).failure.cause, "layout");
  EXPECT_EQ(transposed_on(2).failure.cause, "");
}

TEST(Simulator, WhatABackendRejectsAloudIsOnlyAWarning) {
  const Simulated result = simulate(2, [](const Group& world, int rank) {
    Tensors own{filled(rank, {rank + 1})};
    std::vector<Tensors> all{{filled(0, {1}), filled(0, {2})}};
    world->allgather(all, own)->wait();
    world->barrier();
  });
  EXPECT_EQ(result.failure.message, "");
  EXPECT_THAT(result.warnings,
              testing::ElementsAre(HasSubstr("Gloo rejects"), HasSubstr("nobody waits")));
}

TEST(Simulator, ChangingAnInputBeforeTheWaitIsAFinding) {
  const Simulated result = simulate(2, [](const Group& world, int rank) {
    Tensors buffer{filled(0)};
    const auto work = rank == 0 ? world->send(buffer, 1, 0) : world->recv(buffer, 0, 0);
    if (rank == 0) buffer[0].add_(1);
    work->wait();
  });
  EXPECT_EQ(result.failure.cause, "unwaited");
}

TEST(Simulator, ChangingABufferThatIsSentInPiecesIsAFindingToo) {
  for (const bool reduces : {true, false}) {
    const Simulated result = simulate(2, [=](const Group& world, int) {
      at::Tensor whole = filled(0);
      at::Tensor received = filled(0, {reduces ? 1 : 2, 3});
      std::vector<std::int64_t> equal_rows;
      const auto work = reduces ? world->reduce_scatter_single(received, whole)
                                : world->all_to_all_single(received, whole, equal_rows, equal_rows);
      whole.add_(1);
      work->wait();
    });
    EXPECT_EQ(result.failure.cause, "unwaited");
  }
}

TEST(Simulator, PollingLetsOtherRanksRunAndEndsInADeadlockIfNoneCan) {
  for (const int ranks_that_call : {1, 2}) {
    const Simulated result = simulate(2, [=](const Group& world, int rank) {
      if (rank >= ranks_that_call) return;
      const auto work = world->barrier();
      while (!work->isCompleted()) {
      }
    });
    EXPECT_EQ(result.failure.cause, ranks_that_call == 1 ? "deadlock" : "");
  }
}

TEST(Simulator, TheOrderOfRanksFollowsFromTheSchedule) {
  const auto order_under = [](std::uint32_t schedule) {
    std::vector<int> order;
    simulate(6, [&](const Group&, int rank) { order.push_back(rank); }, schedule);
    return order;
  };
  EXPECT_THAT(order_under(0), testing::ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(order_under(9), order_under(9));
  EXPECT_NE(order_under(9), order_under(0));
}

}  // namespace
}  // namespace rankcheck
