#include "cli/flag_values.h"

#include "tests/support.h"

namespace rankcheck {
namespace {

using testing::ElementsAre;

TEST(FlagValues, NumbersAreListsAndRanges) {
  EXPECT_THAT(parse_numbers("5-7, 2,2", 1, 8), ElementsAre(2, 5, 6, 7));
  EXPECT_THAT([] { parse_numbers("8-2", 1, 8); }, refuses_with("write 2-8"));
  EXPECT_THAT([] { parse_numbers("0", 1, 8); }, refuses_with("from 1 to 8"));
  EXPECT_THAT([] { parse_numbers("2x", 1, 8); }, refuses_with("cannot read '2x'"));
}

TEST(FlagValues, DurationsHaveUnits) {
  EXPECT_EQ(parse_duration("1h30m").count(), 5400);
  EXPECT_EQ(parse_duration("250ms").count(), 0.25);
  EXPECT_EQ(parse_duration("1.5").count(), 1.5);
  for (const char* wrong : {"", "0s", "-3s", "soon", "3 weeks", "inf"}) {
    EXPECT_THAT([&] { parse_duration(wrong); }, refuses_with("such as 90s"));
  }
}

TEST(FlagValues, ADimKeepsItsNameUntilTheNext) {
  const auto dims = parse_dims("d=8,16,k=1-4");
  EXPECT_EQ(describe(dims.at("d")), "8, 16");
  EXPECT_EQ(describe(dims.at("k")), "1 to 4");
  EXPECT_THAT([] { parse_dims("16"); }, refuses_with("d=16"));
}

TEST(FlagValues, DtypesHaveTheirUsualSpellings) {
  EXPECT_THAT(parse_dtypes("half,BF16,torch.double,fp32"),
              ElementsAre(Dtype::float16, Dtype::bfloat16, Dtype::float64, Dtype::float32));
}

}  // namespace
}  // namespace rankcheck
