#include "distributed/syncbn.h"

#include <algorithm>
#include <utility>

namespace rankcheck::distributed {
namespace {

at::Tensor by_channel(const at::Tensor& batch) {
  return widened(batch.detach()).transpose(0, 1).flatten(1);
}

at::Tensor as_batch(const at::Tensor& values, const at::Tensor& like) {
  return values.reshape(like.transpose(0, 1).sizes()).transpose(0, 1).to(like.scalar_type());
}

at::Tensor column(const at::Tensor& vector) {
  return widened(vector.detach()).unsqueeze(1);
}

void update_running_statistics(const BatchNormCall& call, const Moments& moments,
                               double correction) {
  const auto update = [&](const at::Tensor& running, const at::Tensor& current) {
    running.copy_(widened(running) * (1 - call.momentum) + current * call.momentum);
  };
  update(call.running_mean, moments.mean);
  update(call.running_var, moments.variance * correction);
}

class Layer final : public Instance {
 public:
  Layer(const Rank& rank, std::function<at::Tensor(BatchNormCall, const Rank&)> apply)
      : call_{.momentum = rank.number("momentum"), .eps = rank.number("eps"), .group = rank.group},
        apply_(std::move(apply)) {
    const auto filled = [&](double value) {
      return at::full({rank.dim("channels")}, value,
                      at::device(rank.device).dtype(rank.parameter_dtype));
    };
    if (rank.flag("affine")) {
      call_.weight = filled(1).requires_grad_();
      call_.bias = filled(0).requires_grad_();
      state_.parameters = {{"weight", call_.weight}, {"bias", call_.bias}};
    }
    if (rank.flag("track_running_stats")) {
      call_.running_mean = filled(0);
      call_.running_var = filled(1);
      state_.buffers = {{"running_mean", call_.running_mean}, {"running_var", call_.running_var}};
    }
  }

  NamedTensors step(const Rank& rank) override {
    call_.x = rank.tensor("x");
    call_.training = rank.training;
    return as_terms(apply_(call_, rank));
  }

  State state() override { return state_; }

 private:
  BatchNormCall call_;
  std::function<at::Tensor(BatchNormCall, const Rank&)> apply_;
  State state_;
};

Declaration any_shards_and_groups() {
  Declaration declaration = any_shards("syncbn");
  declaration.groups = true;
  return declaration;
}

}  // namespace

at::Tensor mean_over_group(const at::Tensor& own_sum, const Shards& counts) {
  return sum_over_ranks(counts.group, own_sum) / counts.total();
}

at::Tensor local_statistics(const at::Tensor& values) {
  const at::Tensor mean = values.sum(1) / std::max<std::int64_t>(values.size(1), 1);
  return at::stack({mean, (values - mean.unsqueeze(1)).square().sum(1)});
}

Moments merge_statistics(const at::Tensor& stack, const std::vector<std::int64_t>& counts) {
  at::Tensor mean = at::zeros_like(stack[0][0]);
  at::Tensor squares = at::zeros_like(mean);
  double total = 0;
  for (std::int64_t rank = 0; rank < std::ssize(counts); ++rank) {
    if (counts[rank] == 0) continue;
    const auto count = static_cast<double>(counts[rank]);
    const at::Tensor shift = stack[rank][0] - mean;
    squares += stack[rank][1] + shift.square() * (total * count / (total + count));
    total += count;
    mean += shift * (count / total);
  }
  return {.mean = mean, .variance = squares / total};
}

Moments moments_by_welford(const at::Tensor& values, const Shards& counts) {
  return merge_statistics(stack_over_ranks(counts.group, local_statistics(values)), counts.rows);
}

Moments moments_in_two_passes(const at::Tensor& values, const Shards& counts) {
  const at::Tensor mean = mean_over_group(values.sum(1), counts);
  return {.mean = mean,
          .variance = mean_over_group((values - mean.unsqueeze(1)).square().sum(1), counts)};
}

at::Tensor sync_batch_norm(const BatchNormCall& call, const BatchNormParts& parts) {
  const at::Tensor values = by_channel(call.x);
  const bool affine = call.weight.defined();
  std::optional<Shards> counts;  // Set if the batch's own statistics are used.
  Moments moments{.mean = call.running_mean, .variance = call.running_var};
  if (call.training || !call.running_mean.defined()) {
    counts = exchange_row_counts(call.group, values.size(1), values.device());
    moments = parts.moments(values, *counts);
    expose("mean", moments.mean);
    expose("var", moments.variance);
    if (call.running_mean.defined()) {
      update_running_statistics(call, moments,
                                parts.variance_correction(static_cast<double>(counts->total())));
    }
  }
  const at::Tensor centred = values - column(moments.mean);
  const at::Tensor invstd = (column(moments.variance) + call.eps).rsqrt();
  const at::Tensor gain = affine ? invstd * column(call.weight) : invstd;
  const at::Tensor output = affine ? centred * gain + column(call.bias) : centred * gain;

  // The weight's and the bias's gradients stay local: DDP averages them.
  const auto backward = [=, mean_in_backward = parts.mean_in_backward](const at::Tensor& upstream) {
    at::Tensor dy = by_channel(upstream);
    const at::Tensor sums = at::stack({dy.sum(1), (dy * centred).sum(1)});
    if (counts) {
      const at::Tensor means = mean_in_backward(sums, *counts);
      expose("mean_dy", means[0]);
      expose("mean_dy_xmu", means[1]);
      dy = dy - column(means[0]) - centred * invstd.square() * column(means[1]);
    }
    const at::Tensor dx = as_batch(dy * gain, upstream);
    return affine ? Tensors{dx, sums[1] * invstd.squeeze(1), sums[0]} : Tensors{dx};
  };
  return with_backward(affine ? Tensors{call.x, call.weight, call.bias} : Tensors{call.x},
                       as_batch(output, call.x), backward);
}

Factory batch_norm_subject(const std::function<at::Tensor(BatchNormCall, const Rank&)>& apply) {
  return stateful<Layer>(apply);
}

Factory batch_norm_subject(BatchNormParts parts) {
  return batch_norm_subject([parts = std::move(parts)](const BatchNormCall& call, const Rank&) {
    return sync_batch_norm(call, parts);
  });
}

RANKCHECK_SUBJECT("syncbn/welford", any_shards_and_groups(), batch_norm_subject(BatchNormParts{}));
RANKCHECK_SUBJECT("syncbn/two_pass", any_shards_and_groups(),
                  batch_norm_subject(BatchNormParts{.moments = moments_in_two_passes}));

}  // namespace rankcheck::distributed
