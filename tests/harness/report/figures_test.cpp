#include "harness/report/figures.h"

#include <gtest/gtest.h>

namespace rankcheck {
namespace {

TEST(CaseInWords, ListsTheRowsOfAFewRanks) {
  EXPECT_EQ(describe(Case{.steps = {{.rows = {1, 3}}, {.rows = {2, 2}}}}),
            "2 ranks, rows [1, 3] then 2 rows each, float64");
}

TEST(CaseInWords, SumsUpTheRowsOfManyRanks) {
  Case many{.steps = {{.rows = std::vector(200, 3)}}};
  many.steps.front().rows.back() = 40;
  EXPECT_EQ(describe(many), "200 ranks, 3 to 40 rows a rank, float64");
}

TEST(CaseInWords, SumsUpStepsThatKeepChanging) {
  Case changing;
  for (int step = 0; step < 31; ++step) changing.steps.push_back({.rows = {2 + (step % 2)}});
  EXPECT_EQ(describe(changing), "1 rank, 31 steps of 2 to 3 rows a rank, float64");
}

}  // namespace
}  // namespace rankcheck
