#include "harness/runner/time_limit.h"
#include <gtest/gtest.h>
#include <chrono>

namespace rankcheck {
namespace {

class TimeLimitTest : public testing::Test {
 protected:
  [[nodiscard]] bool is_hang(int in_run, int in_turn, const Settings& settings = {}) {
    heartbeat.run_started = Heartbeat::Clock::now() - std::chrono::seconds(in_run);
    heartbeat.turn_started = Heartbeat::Clock::now() - std::chrono::seconds(in_turn);
    return limit_passed(time_limit_of(settings), heartbeat).has_value();
  }

  Heartbeat heartbeat;
};

TEST_F(TimeLimitTest, ASmallCaseThatStandsStillIsAHangAfterHalfAMinute) {
  EXPECT_FALSE(is_hang(29, 29));
  EXPECT_TRUE(is_hang(31, 31));
}

TEST_F(TimeLimitTest, RanksThatKeepTakingTurnsAreNoHangButAnEndlessLoopOfCallsIs) {
  heartbeat.rank_steps = 1024;
  EXPECT_FALSE(is_hang(3000, 3));
  heartbeat.rank_steps = 2;
  EXPECT_FALSE(is_hang(100, 0));
  EXPECT_TRUE(is_hang(3000, 0));
}

TEST_F(TimeLimitTest, ItGrowsWithTheCaseAndWithTheReferencesTime) {
  heartbeat.numbers = 10'000'000;
  EXPECT_FALSE(is_hang(200, 200));
  heartbeat.numbers = 0;
  heartbeat.reference_seconds = 20;
  EXPECT_FALSE(is_hang(200, 200));
  EXPECT_TRUE(is_hang(300, 300));
}

TEST_F(TimeLimitTest, OneThatTheUserGaveIsForTheWholeRunButNotForMakingGroups) {
  heartbeat.numbers = 10'000'000;
  EXPECT_TRUE(is_hang(6, 0, {.timeout = Seconds(5)}));
  EXPECT_TRUE(is_hang(31, 0, {.fixed_timeout = true}));
  heartbeat.connecting = true;
  EXPECT_FALSE(is_hang(60, 60, {.timeout = Seconds(5)}));
}

}  // namespace

}  // namespace rankcheck
