#include "harness/tensors/gpu.h"
#include <ATen/Context.h>
#include <gtest/gtest.h>
#include "cli/platform.h"
#include "harness/calls/rank_context.h"

namespace rankcheck {
namespace {

TEST(Gpu, Tf32IsOffEvenWhereAProgramAskedForItEverywhere) {
  at::Context& context = at::globalContext();
  context.setFloat32Precision(at::Float32Backend::GENERIC, at::Float32Op::ALL,
                              at::Float32Precision::TF32);
  turn_tf32_off();
  for (const at::Float32Op op : {at::Float32Op::MATMUL, at::Float32Op::CONV, at::Float32Op::RNN}) {
    EXPECT_EQ(context.float32Precision(at::Float32Backend::CUDA, op), at::Float32Precision::IEEE);
  }
  EXPECT_FALSE(context.allowTF32CuDNN());
  context.setFloat32Precision(at::Float32Backend::GENERIC, at::Float32Op::ALL,
                              at::Float32Precision::NONE);
}

TEST(Gpu, ARanksLocalRankAlwaysNamesItsOwnGpu) {
  for (int gpus = 1; gpus <= 4; ++gpus) {
    for (int rank = 0; rank < 8; ++rank) {
      const NodePlace node = node_for_gpu({.rank = rank, .size = 8}, rank % gpus, gpus);
      EXPECT_EQ(node.rank, rank % gpus);
      EXPECT_EQ(node.size, gpus);
    }
  }
}

TEST(Gpu, OneWorkerIsTheDefaultThere) {
  EXPECT_EQ(default_jobs("cuda", 16), 1);
  EXPECT_EQ(default_jobs("", 16), 16);
}

}  // namespace

}  // namespace rankcheck
