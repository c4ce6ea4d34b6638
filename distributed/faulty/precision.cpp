#include "distributed/faulty/plant.h"

// Right in exact arithmetic.
namespace rankcheck::distributed {
namespace {

at::Tensor count_in_input_dtype(const BatchNormCall& call, const Rank& /*rank*/) {
  const auto moments = [&](const at::Tensor& values, const Shards& counts) {
    const at::Tensor total =
        at::scalar_tensor(counts.total(), at::kDouble).to(call.x.scalar_type());
    const auto mean_of = [&](const at::Tensor& rows) {
      return sum_over_ranks(counts.group, rows.sum(1)) / total;
    };
    const at::Tensor mean = mean_of(values);
    return Moments{.mean = mean, .variance = mean_of((values - mean.unsqueeze(1)).square())};
  };
  return sync_batch_norm(call, {.moments = moments});
}
// float16 rounds 65,520 and above to infinity.
RANKCHECK_PLANT("count_in_float16", {.family = "syncbn"},
                {"value", "precision", {1}, {{"height", 65520}}, 5000},
                batch_norm_subject(count_in_input_dtype));

Moments raw_moments(const at::Tensor& values, const Shards& counts) {
  const at::Tensor means =
      mean_over_group(at::stack({values.sum(1), values.square().sum(1)}), counts);
  return {.mean = means[0], .variance = (means[1] - means[0].square()).clamp_min(0)};
}
RANKCHECK_PLANT("variance_from_raw_moments", {.family = "syncbn"},
                {"value", "precision", {2}, {{"channels", 1}}},
                batch_norm_subject(BatchNormParts{.moments = raw_moments}));

at::Tensor exp_mask_and_sum(const at::Tensor& logits, const at::Tensor& counted) {
  return (logits.exp() * counted).sum(1).log();
}
RANKCHECK_PLANT("exp_without_maximum", {.family = "simclr"},
                {"value", "precision", {1}, {{"d", 1}}},
                masked_simclr_subject({.log_sum_exp = exp_mask_and_sum}));

at::Tensor promoted_on_rank_zero(const at::Tensor& own_rows, const Shards& shards) {
  return gather_by_all_reduce(shards.rank() == 0 ? widened(own_rows) : own_rows, shards);
}
RANKCHECK_PLANT("dtype_promoted_on_one_rank", {.family = "clip"},
                {"collectives", "mismatch", {1, 1}, {{"d", 1}}},
                local_clip_subject({.gather = promoted_on_rank_zero}));

at::Tensor gather_through_half(const at::Tensor& own_rows, const Shards& shards) {
  return gather_by_all_reduce(own_rows.to(at::kHalf), shards).to(own_rows.scalar_type());
}
RANKCHECK_PLANT("gather_through_float16", {.family = "clip"},
                {"value", "precision", {2}, {{"d", 2}}},
                local_clip_subject({.gather = gather_through_half}));

}  // namespace
}  // namespace rankcheck::distributed
