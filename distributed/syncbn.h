#pragma once

#include "distributed/gather.h"

namespace rankcheck::distributed {

// For each channel, over the whole group. The variance is the biased one.
struct Moments {
  at::Tensor mean;
  at::Tensor variance;
};

// `values` has a row for each channel, and `counts` says how long each rank's rows are.
Moments moments_by_welford(const at::Tensor& values, const Shards& counts);
Moments moments_in_two_passes(const at::Tensor& values, const Shards& counts);

// The rank's mean and sum of squared deviations, one above the other; zeros if it has no values.
at::Tensor local_statistics(const at::Tensor& values);
// Merges a stack of those.
Moments merge_statistics(const at::Tensor& stack, const std::vector<std::int64_t>& counts);

at::Tensor mean_over_group(const at::Tensor& own_sum, const Shards& counts);

struct BatchNormParts {
  std::function<Moments(const at::Tensor& values, const Shards& counts)> moments =
      moments_by_welford;
  std::function<at::Tensor(const at::Tensor& own_sum, const Shards& counts)> mean_in_backward =
      mean_over_group;
  std::function<double(double count)> variance_correction = [](double count) {
    return count / (count - 1);
  };
};

// Tensors that the layer does without are undefined.
struct BatchNormCall {
  at::Tensor x;
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  bool training = true;
  double momentum = 0;
  double eps = 0;
  Group group;
};

at::Tensor sync_batch_norm(const BatchNormCall& call, const BatchNormParts& parts = {});

// A layer that holds the state, and leaves the rest to `apply`.
Factory batch_norm_subject(const std::function<at::Tensor(BatchNormCall, const Rank&)>& apply);
Factory batch_norm_subject(BatchNormParts parts);

}  // namespace rankcheck::distributed
