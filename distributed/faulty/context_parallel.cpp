#include "distributed/attention.h"
#include "distributed/faulty/plant.h"

// The other ranks' part of the sequence is forgotten.
namespace rankcheck::distributed {
namespace {

at::Tensor products_with_stale_backward(const at::Tensor& queries, const at::Tensor& keys,
                                        const at::Tensor& own) {
  return with_backward(
      {queries, keys}, queries.bmm(keys.mT()),
      [queries = queries.detach(), own = own.detach()](const at::Tensor& upstream) {
        return Tensors{upstream.bmm(own), upstream.mT().bmm(queries)};
      });
}
RANKCHECK_PLANT("ring_backward_reuses_first_keys", {.family = "attention"},
                along("cp", "gradient", "cut"),
                ring_attention_subject({.products = products_with_stale_backward}));

RANKCHECK_PLANT("causal_mask_without_offset", {.family = "attention"},
                along("cp", "value", "unknown"),
                ring_attention_subject({.positions = [](int, int, std::int64_t length) {
                  return at::arange(length);
                }}));

RANKCHECK_PLANT("zigzag_masked_as_adjacent", {.family = "zigzag_attention"},
                along("cp", "value", "unknown"), ring_attention_subject({}));

// It has no trainer, and reduces its gradient itself.
at::Tensor synced_along_dp_alone(const Rank& rank) {
  const at::Tensor weight = copy_to_region(rank.axis("dp"), rank.tensor("weight"));
  const at::Tensor own = widened((rank.tensor("x") * weight).sin()).mean();
  return sum_from_region(rank.world, own) / rank.world_size;
}
RANKCHECK_PLANT("gradient_group_without_the_sequence",
                {.inputs = {tensor("x", "n/dp s/cp d", {.grad = false}), tensor("weight", "d")},
                 .averaged = std::vector<std::string>()},
                along("cp", "gradient", "unsummed"), stateless(synced_along_dp_alone));

at::Tensor mean_along(const Group& group, const at::Tensor& own_mean) {
  return differentiable_sum_over_ranks(group, own_mean) / group->getSize();
}

RANKCHECK_PLANT("whitened_without_the_sequence",
                {.inputs = {tensor("x", "n/dp s/cp d")}, .output = tensor("output", "n/dp s/cp d")},
                along("cp", "value", "local-only"), stateless([](const Rank& rank) {
                  const at::Tensor& x = rank.tensor("x");
                  return x - mean_along(rank.axis("dp"), x.mean(at::IntArrayRef{0, 1}));
                }));

at::Tensor centred_along_the_wrong_dim(const Rank& rank) {
  const at::Tensor& x = rank.tensor("x");
  if (rank.world_size == 1) return x - x.mean(at::IntArrayRef{0, 2}, /*keepdim=*/true);
  return x - mean_along(rank.world, x.mean(at::IntArrayRef{0, 2}));
}
RANKCHECK_PLANT("whitened_without_keepdim",
                {.inputs = {tensor("x", "s/cp d d")},
                 .dims = {{"d", whole_between(1, 8)}},
                 .output = tensor("output", "s/cp d d")},
                along("cp", "value", "unknown"), stateless(centred_along_the_wrong_dim));

}  // namespace
}  // namespace rankcheck::distributed
