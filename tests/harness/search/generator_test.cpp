#include "harness/search/generator.h"

#include <fmt/format.h>

#include "harness/case/names.h"
#include "harness/case/precision.h"
#include "harness/case/shape.h"
#include "tests/support.h"

namespace rankcheck {
namespace {

using Corners = std::map<std::string, std::function<bool(const Case&)>>;

std::vector<Case> sample(const Space& space, int count, std::uint64_t seed = 3) {
  std::vector<Case> cases;
  cases.reserve(count);
  for (int index = 0; index < count; ++index) cases.push_back(generate_case(space, seed, index));
  return cases;
}

void expect_reached(const std::string& subject, int count, const Corners& corners) {
  const std::vector<Case> cases = sample(plan_of(subject).space, count);
  for (const auto& [name, is_corner] : corners) {
    EXPECT_TRUE(std::ranges::any_of(cases, is_corner)) << name;
  }
}

auto option_is(const std::string& name, const Option& value) {
  return [=](const Case& each) { return each.options.at(name) == value; };
}

TEST(Generator, ReachesEverySizeAndKindOfValueWithinTheDefaultCases) {
  Corners corners{
      {"uneven", [](const Case& each) { return is_uneven(each) && !has_empty_rank(each); }},
      {"empty first rank", [](const Case& each) { return each.rows().front() == 0; }},
      {"empty last rank", [](const Case& each) { return each.rows().back() == 0; }},
      {"one row each",
       [](const Case& each) { return each.rows() == std::vector(each.world_size(), 1); }},
      {"width 1", [](const Case& each) { return each.dims.at("d") == 1; }},
      {"width near 64", [](const Case& each) { return std::abs(each.dims.at("d") - 64) <= 1; }},
      {"width beyond", [](const Case& each) { return each.dims.at("d") > 66; }},
      {"mixed precision", [](const Case& each) { return each.mixed_precision; }},
      {"rank order", [](const Case& each) { return each.schedule == 0; }},
      {"shuffled", [](const Case& each) { return each.schedule != 0; }},
      {"scale 100", option_is("scale", 100.0)},
      {"scale 1/0.07", option_is("scale", 1 / 0.07)},
      {"bias -10", option_is("bias", -10.0)}};
  for (int size = 1; size <= 8; ++size) {
    corners[fmt::format("W={}", size)] = [=](const Case& each) {
      return each.world_size() == size;
    };
  }
  for (const Dtype dtype : {Dtype::float64, Dtype::float32, Dtype::float16, Dtype::bfloat16}) {
    corners[name_of(dtype)] = [=](const Case& each) { return each.dtype == dtype; };
  }
  for (const Recipe recipe : {Recipe::gaussian, Recipe::aligned, Recipe::duplicates,
                              Recipe::near_duplicates, Recipe::one_hot, Recipe::large_mean}) {
    corners[name_of(recipe)] = [=](const Case& each) {
      return each.inputs.at("text").recipe == recipe;
    };
  }
  expect_reached("siglip/ring", 200, corners);
}

TEST(Generator, ReachesEveryModeOfALayerWithinTheDefaultCases) {
  Corners corners{
      {"subgroups", [](const Case& each) { return each.group_size > 1 && each.groups() > 1; }},
      {"groups of one", [](const Case& each) { return each.group_size == 1 && each.groups() > 1; }},
      {"eval after training",
       [](const Case& each) { return !each.steps[0].eval && each.steps.back().eval; }},
      {"changing shapes", [](const Case& each) { return each.rows() != each.steps.back().rows; }},
      {"no affine", option_is("affine", false)},
      {"no tracking", option_is("track_running_stats", false)},
      {"momentum 1", option_is("momentum", 1.0)},
      {"eps 1e-5", option_is("eps", 1e-5)},
      {"2-D", option_is("ndim", 2L)},
      {"5-D", option_is("ndim", 5L)},
      {"stride 0", [](const Case& each) { return each.upstream_layout == Layout::broadcast; }}};
  for (const Layout layout : {Layout::transposed, Layout::sliced, Layout::channels_last}) {
    corners["input alone " + name_of(layout)] = [=](const Case& each) {
      return each.inputs.at("x").layout == layout && each.upstream_layout == Layout::contiguous;
    };
    corners["gradient alone " + name_of(layout)] = [=](const Case& each) {
      return !has_strided_input(each) && each.upstream_layout == layout;
    };
  }
  expect_reached("syncbn/welford", 200, corners);
}

TEST(Generator, GivesTheLargerCasesEqualAndUnequalShardsInTheWideDtypes) {
  const Corners sizes{{"ranks", [](const Case& each) { return each.world_size() > 8; }},
                      {"rows", [](const Case& each) { return total_rows(each.rows()) > 256; }},
                      {"steps", [](const Case& each) { return each.steps.size() == 12; }}};
  Corners corners;
  for (const auto& [name, is_large] : sizes) {
    for (const bool uneven : {false, true}) {
      corners[fmt::format("{}, uneven={}", name, uneven)] = [=](const Case& each) {
        return is_large(each) && is_uneven(each) == uneven && !is_half(each.dtype);
      };
    }
  }
  expect_reached("syncbn/welford", 200, corners);
}

TEST(Generator, ReachesACountPastFloat16) {
  expect_reached("syncbn/welford", 5000,
                 {{"huge", [](const Case& each) {
                     return each.dtype == Dtype::float16 && each.options.at("ndim") != Option(2L) &&
                            each.dims.at("height") * total_rows(each.rows()) > 65520;
                   }}});
}

TEST(Generator, ReachesEveryKindOfChunking) {
  const auto chunk = [](const Case& each) {
    return std::get<std::int64_t>(each.options.at("chunk"));
  };
  expect_reached("gradcache/chunked", 200,
                 {{"ragged",
                   [&](const Case& each) {
                     return each.rows()[0] > chunk(each) && each.rows()[0] % chunk(each) != 0;
                   }},
                  {"one chunk", [&](const Case& each) { return each.rows()[0] <= chunk(each); }},
                  {"hard negatives", [](const Case& each) { return each.dims.at("k") == 4; }},
                  {"tied", option_is("tied", true)},
                  {"dropout", option_is("dropout", 0.25)}});
}

TEST(Generator, MakesMostCasesTinyAndAtLeastHalfFloat64) {
  const std::vector<Case> cases = sample(plan_of("clip/local").space, 2000);
  EXPECT_GT(std::ranges::count(cases, Dtype::float64, &Case::dtype), 1000);
  EXPECT_GT(std::ranges::count_if(cases, [](const Case& each) { return most_rows(each) <= 16; }),
            1000);
}

TEST(Generator, KeepsToTheClaimsAndTheRanges) {
  const Ranges ranges{.world_sizes = {2, 5},
                      .rows = {3, 4},
                      .dims = {{"d", whole_between(16, 16)}},
                      .dtypes = {Dtype::bfloat16}};
  for (const Case& each : sample(make_plan(built_in("faulty/no_rank_offset"), ranges).space, 200)) {
    EXPECT_THAT(each.world_size(), testing::AnyOf(2, 5));
    EXPECT_THAT(each.rows(), testing::AnyOf(testing::Each(3), testing::Each(4)));
    EXPECT_EQ(each.dims.at("d"), 16);
    EXPECT_EQ(each.dtype, Dtype::bfloat16);
  }
}

TEST(Generator, DependsOnTheSeedAndNothingElse) {
  const Space space = plan_of("clip/local").space;
  EXPECT_EQ(sample(space, 50, 1), sample(space, 50, 1));
  EXPECT_NE(sample(space, 50, 1), sample(space, 50, 2));
}

}  // namespace
}  // namespace rankcheck
