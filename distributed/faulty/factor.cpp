#include "distributed/faulty/plant.h"

// The gradient points the right way, and has the wrong length.
namespace rankcheck::distributed {
namespace {

RANKCHECK_PLANT("spliced_without_factor", {.family = "clip"},
                {"gradient", "scaled", {1, 1}, {{"d", 2}}}, global_clip_subject(gather_spliced));

at::Tensor gather_times_world(const at::Tensor& own_rows, const Shards& shards) {
  return gather_by_all_reduce(with_gradient_scaled(own_rows, shards.ranks()), shards);
}
RANKCHECK_PLANT("factor_kept_with_differentiable_gather", {.family = "clip"},
                {"gradient", "scaled", {1, 1}, {{"d", 2}}},
                global_clip_subject(gather_times_world));

at::Tensor loss_averaged_in_place(const Rank& rank) {
  const at::Tensor loss = local_clip(rank);
  loss.detach().copy_(sum_over_ranks(rank.world, loss));
  return loss / rank.world_size;
}
RANKCHECK_PLANT("all_reduce_unseen_by_autograd", {.family = "clip"},
                {"gradient", "scaled", {1, 1}, {{"d", 2}}}, stateless(loss_averaged_in_place));

at::Tensor affine_gradients_summed(BatchNormCall call, const Rank& rank) {
  for (at::Tensor* parameter : {&call.weight, &call.bias}) {
    if (!parameter->defined()) continue;
    *parameter =
        with_backward(*parameter, *parameter, [world = rank.world](const at::Tensor& upstream) {
          return sum_over_ranks(world, upstream);
        });
  }
  return sync_batch_norm(call);
}
RANKCHECK_PLANT("affine_gradients_reduced_twice", {.family = "syncbn"},
                {"gradient", "scaled", {1, 1}, {{"channels", 1}}},
                batch_norm_subject(affine_gradients_summed));

at::Tensor loss_again_for_each_chunk(const Rank& rank, const at::Tensor& queries,
                                     const at::Tensor& documents, const Shards& shards) {
  const auto loss = GradCacheParts().loss;
  const auto chunk = static_cast<int>(rank.number("chunk"));
  for (int row = chunk; row < rank.rows; row += chunk) {
    loss(rank, queries.detach(), documents.detach(), shards).backward();
  }
  return loss(rank, queries, documents, shards);
}
RANKCHECK_PLANT("scale_counted_once_per_chunk", {.family = "gradcache"},
                {"gradient", "scaled", {2}, {{"k", 1}}},
                gradcache_subject({.loss = loss_again_for_each_chunk}));

at::Tensor gradient_slightly_off(const Rank& rank) {
  return with_gradient_scaled(local_clip(rank), 1.001);
}
RANKCHECK_PLANT("gradient_a_thousandth_off", {.family = "clip", .dtypes = {Dtype::float32}},
                {"gradient", "scaled", {2}, {{"d", 2}}}, stateless(gradient_slightly_off));

}  // namespace
}  // namespace rankcheck::distributed
