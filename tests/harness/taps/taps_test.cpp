#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>
#include "harness/taps/noise.h"
#include "harness/taps/op_traits.h"
#include "harness/taps/shadows.h"
#include "harness/taps/watch.h"
#include "harness/taps/widen.h"

namespace rankcheck {
namespace {

at::Tensor under(const std::unique_ptr<Tap>& tap, const std::function<at::Tensor()>& compute) {
  const std::array taps{tap.get()};
  const TapScope scope(taps);
  return compute();
}

TEST(Shadows, KeepTheDtypeAndRoundNothingButFollowAWriteBehindThem) {
  Shadows shadows(0, false);
  const at::Tensor x = at::linspace(0.1, 2, 50, at::kBFloat16);
  const auto compute = [](const at::Tensor& input) {
    at::Tensor result = input.exp().view({5, 10});
    result.select(1, 3).mul_(input.narrow(0, 0, 5));
    return result.cumsum(1).t();
  };
  const at::Tensor result = [&] {
    const std::array<Tap*, 1> taps{&shadows};
    const TapScope scope(taps);
    return compute(x);
  }();
  EXPECT_EQ(result.scalar_type(), at::kBFloat16);
  EXPECT_TRUE(shadows.of(result).allclose(compute(x.to(at::kDouble)), 1e-14));
  result[0][0].fill_(7);
  EXPECT_EQ(shadows.of(result)[0][0].item<double>(), 7);
  EXPECT_NE(shadows.of(result)[1][1].item<double>(), result[1][1].item<double>());
}

TEST(Shadows, EachVariationMovesConstantsInItsOwnWayAndWithinTheirRounding) {
  const at::Tensor x = at::linspace(0.1, 1.9, 50, at::kBFloat16);
  std::vector twins{x.to(at::kDouble)};
  for (int variation = 1; variation <= 4; ++variation) {
    const at::Tensor twin = Shadows(variation, false).of(x);
    EXPECT_TRUE(twin.to(at::kBFloat16).equal(x));
    for (const at::Tensor& other : twins) EXPECT_GT((twin != other).sum().item<int>(), 10);
    twins.push_back(twin);
  }
}

TEST(NoiseTap, MovesAResultByAFewRoundoffsAndRepeatsFromItsSeed) {
  const at::Tensor x = at::linspace(0.1, 2, 50, at::kDouble);
  OpSummary ops;
  const auto noisy = [&](std::uint64_t seed) {
    return under(make_noise_tap({.dtype = Dtype::float32, .seed = seed}, 0, ops),
                 [&] { return x.exp(); });
  };
  const auto error = (noisy(1) / x.exp() - 1).abs().max().item<double>();
  EXPECT_GT(error, 0x1p-25);
  EXPECT_LT(error, 0x1p-20);
  EXPECT_TRUE(noisy(1).equal(noisy(1)));
  EXPECT_FALSE(noisy(1).equal(noisy(2)));
  EXPECT_TRUE(x.equal(at::linspace(0.1, 2, 50, at::kDouble)));
  EXPECT_FALSE(ops.has_kinks);
}

TEST(NoiseTap, LeavesMasksAndZerosAloneAndSeesKinks) {
  const at::Tensor x = at::tensor({-0.3, 0.7}, at::kDouble);
  OpSummary ops;
  const auto tap = make_noise_tap({.dtype = Dtype::bfloat16}, 0, ops);
  EXPECT_TRUE(
      under(tap, [] { return at::eye(3, at::kDouble) * 2; }).equal(at::eye(3, at::kDouble) * 2));
  EXPECT_EQ(under(tap, [&] { return x.relu(); })[0].item<double>(), 0);
  EXPECT_TRUE(ops.has_kinks);
}

TEST(WatchTap, SeesTheDtypesThatOpsComputeIn) {
  const at::Tensor x = at::ones({2}, at::kDouble);
  OpSummary ops;
  under(make_watch_tap(ops), [&] { return x.to(at::kHalf) * 2.0; });
  EXPECT_THAT(ops.dtypes, testing::ElementsAre(Dtype::float64, Dtype::float16));
}

TEST(WideningTap, UndoesANarrowingCast) {
  const at::Tensor x = at::tensor({1 + 1e-9}, at::kDouble);
  EXPECT_TRUE(under(make_widening_tap(), [&] { return x.to(at::kHalf) * 2; }).equal(x * 2));
}

TEST(OpTraits, EveryKindOfBatchNormWritesItsRunningStatistics) {
  for (const char* name :
       {"aten::native_batch_norm", "aten::cudnn_batch_norm", "aten::miopen_batch_norm",
        "aten::batch_norm_gather_stats_with_counts"}) {
    const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
    const OpTraits& traits = traits_of(op);
    EXPECT_FALSE(traits.writes.front()) << name;
    for (const char* statistic : {"running_mean", "running_var"}) {
      EXPECT_TRUE(traits.writes.at(op.schema().argumentIndexWithName(statistic).value_or(-1)))
          << name;
    }
  }
}

TEST(OpTraits, CudnnsBatchNormRoundsAsTheNativeOneDoes) {
  const auto magnitudes = [](const char* name, const std::vector<c10::IValue>& arguments) {
    const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
    return traits_of(op).magnitudes(op, arguments, {});
  };
  const at::Tensor x = at::randn({4, 3});
  const at::Tensor dy = at::randn({4, 3});
  const at::Tensor weight = at::randn({3});
  const at::Tensor mean = x.mean(0);
  const at::Tensor invstd = x.var({0}, false).rsqrt();
  const auto native = magnitudes("aten::native_batch_norm_backward",
                                 {dy, x, weight, {}, {}, mean, invstd, true, 1e-5});
  const auto cudnn = magnitudes("aten::cudnn_batch_norm_backward",
                                {x, dy, weight, {}, {}, mean, invstd, 1e-5, {}});
  EXPECT_TRUE(std::ranges::equal(native, cudnn, &at::Tensor::equal));
}

}  // namespace

}  // namespace rankcheck
