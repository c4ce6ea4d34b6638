#include "harness/case/shared_array.h"

#include <gtest/gtest.h>

#include "harness/base/random.h"
#include "harness/case/array.h"

namespace rankcheck {
namespace {

TEST(SharedArray, LargeOnesShareTheirNumbersExactlyIfAllBitsAgree) {
  Random random(1);
  Array values = zeros({100, 100});
  for (double& value : values.data) value = random.symmetric();
  const SharedArray first(values);
  EXPECT_EQ(&*SharedArray(values), &*first);
  for (int turn = 0; turn < 50; ++turn) {
    Array other = values;
    other.data[random.below(other.data.size())] *= 1 + 0x1p-50;
    EXPECT_EQ(*SharedArray(other), other);
  }
  values.shape = {10, 1000};
  EXPECT_EQ(SharedArray(values)->shape, values.shape);
}

TEST(SharedArray, ScalingLeavesTheOriginalAlone) {
  const SharedArray original(Array{.shape = {2}, .data = {1, 2}});
  EXPECT_EQ(scaled(original, 3)->data, (std::vector<double>{3, 6}));
  EXPECT_EQ(original->data, (std::vector<double>{1, 2}));
}

}  // namespace
}  // namespace rankcheck
