#include <rankcheck/gtest.h>

TEST(CentreLoss, IsRightOnAnyNumberOfRanks) {
  EXPECT_TRUE(rankcheck::passes("mended", {.cases = 100}));
}

TEST(CentreLoss, NeedsABackwardPassForItsSum) {
  const testing::AssertionResult result = rankcheck::passes("first_try");
  EXPECT_FALSE(result);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "FAIL first_try: gradient", result.message());
}
