#include "harness/oracle/tolerance_policy.h"
#include <gtest/gtest.h>

namespace rankcheck {
namespace {

using Next = ToleranceStep;

TEST(TolerancePolicy, AnErrorWithinTheToleranceSoFarEndsTheWork) {
  EXPECT_EQ(next_step({.standing = Standing::within}), Next::stop);
  EXPECT_EQ(next_step({.standing = Standing::within, .noisy_runs = 3}), Next::stop);
}

TEST(TolerancePolicy, NoVerdictFailsBeforeEverythingIsMeasured) {
  for (const Effort effort : {Effort::normal, Effort::full}) {
    for (const Standing standing : {Standing::beyond, Standing::gross}) {
      ToleranceProgress progress{.effort = effort, .standing = standing};
      EXPECT_EQ(next_step(progress), Next::make_noisy_run);
      progress.noisy_runs = 1;
      EXPECT_EQ(next_step(progress), Next::look_for_narrowing);
      progress.looked_for_narrowing = true;
      EXPECT_EQ(next_step(progress), Next::make_noisy_run);
      progress.has_more_runs = false;
      EXPECT_EQ(next_step(progress), Next::finish);
    }
  }
}

TEST(TolerancePolicy, OnlyAnExperimentCutsShortAndOnlyWhereNothingHangsOnIt) {
  const auto hasty = [](bool wants_whole, Standing standing) {
    return next_step({.effort = Effort::hasty,
                      .wants_whole = wants_whole,
                      .standing = standing,
                      .dtype = Dtype::float32,
                      .noisy_runs = 1});
  };
  EXPECT_EQ(hasty(false, Standing::gross), Next::finish_early);
  EXPECT_EQ(hasty(false, Standing::beyond), Next::make_noisy_run);
  EXPECT_EQ(hasty(true, Standing::within), Next::finish);
  EXPECT_EQ(hasty(true, Standing::gross), Next::make_noisy_run);
  EXPECT_EQ(next_step({.wants_whole = true, .dtype = Dtype::float32, .noisy_runs = 1}),
            Next::make_noisy_run);
}

}  // namespace

}  // namespace rankcheck
