#include "distributed/faulty/plant.h"

// Right as long as every rank has the same number of rows.
namespace rankcheck::distributed {
namespace {

Shards as_if_even(Shards counts) {
  counts.rows.assign(counts.rows.size(), std::int64_t{counts.own()});
  return counts;
}

RANKCHECK_PLANT("count_is_own_rows_times_world", {.family = "syncbn", .uneven = true},
                {"value", "uneven", {1, 2}, {{"channels", 1}}},
                batch_norm_subject(BatchNormParts{
                    .moments = [](const at::Tensor& values, const Shards& counts) {
                      return moments_in_two_passes(values, as_if_even(counts));
                    }}));

RANKCHECK_PLANT("backward_ignores_counts", {.family = "syncbn", .uneven = true},
                {"gradient", "uneven", {1, 2}, {{"channels", 1}}},
                batch_norm_subject(BatchNormParts{
                    .mean_in_backward = [](const at::Tensor& sum, const Shards& counts) {
                      return mean_over_group(sum, as_if_even(counts));
                    }}));

RANKCHECK_PLANT("mean_of_mean_losses", {.family = "clip", .uneven = true},
                {"value", "unweighted", {1, 2}, {{"d", 1}}},
                local_clip_subject({.mean = [](const at::Tensor& sum, const Shards& shards) {
                  return sum / shards.own();
                }}));

Moments mean_of_means(const at::Tensor& values, const Shards& counts) {
  const auto average = [&](const at::Tensor& rows) {
    return sum_over_ranks(counts.group, rows.mean(1)) / counts.ranks();
  };
  const at::Tensor mean = average(values);
  return {.mean = mean, .variance = average((values - mean.unsqueeze(1)).square())};
}
RANKCHECK_PLANT("mean_of_mean_statistics", {.family = "syncbn", .uneven = true},
                {"value", "unweighted", {1, 2}, {{"channels", 1}}},
                batch_norm_subject(BatchNormParts{.moments = mean_of_means}));

at::Tensor returns_early(const Rank& rank) {
  return rank.rows == 0 ? rank.tensor("scale") * 0 : local_clip(rank);
}
RANKCHECK_PLANT("empty_rank_returns_early", any_shards("clip"),
                {"collectives", "deadlock", {0, 1}, {{"d", 1}}}, stateless(returns_early));

at::Tensor skips_backward(const Rank& rank) {
  const at::Tensor loss = local_clip(rank);
  return rank.rows == 0 ? loss.detach() : loss;
}
RANKCHECK_PLANT("empty_rank_skips_backward", any_shards("clip"),
                {"collectives", "deadlock", {0, 1}, {{"d", 1}}}, stateless(skips_backward));

at::Tensor weighted_local_mean(const at::Tensor& sum, const Shards& shards) {
  return share_of_mean(sum / shards.own() * shards.own(), shards);
}
RANKCHECK_PLANT("empty_rank_gives_nan", any_shards("clip"), {"value", "uneven", {0, 1}, {{"d", 1}}},
                local_clip_subject({.mean = weighted_local_mean}));

RANKCHECK_PLANT("buffers_sized_like_own_shard", {.family = "gather", .uneven = true},
                {"collectives", "mismatch", {1, 2}, {{"d", 1}}},
                gather_subject([](const at::Tensor& own_rows, const Shards& shards) {
                  return gather_by_all_reduce(own_rows, as_if_even(shards));
                }));

}  // namespace
}  // namespace rankcheck::distributed
