#include "distributed/experts.h"
#include "distributed/faulty/plant.h"

// A mixture of experts reduces over the wrong ranks, or not at all.
namespace rankcheck::distributed {
namespace {

at::Tensor averaged_with_other_experts(const Group& ep, const at::Tensor& own) {
  return with_gradient_scaled(copy_to_region(ep, own), 1.0 / ep->getSize());
}
RANKCHECK_PLANT("expert_gradients_averaged_along_ep", {.family = "experts"},
                along("ep", "gradient", "cut"),
                experts_subject({.experts = averaged_with_other_experts}));

RANKCHECK_PLANT("own_likelihoods_over_all_tokens", without_axis("dp", {.family = "experts"}),
                along("ep", "value", "scaled"),
                experts_subject({.likelihoods = [](const Group& world, const at::Tensor& own) {
                  return own.sum(0) / (own.size(0) * world->getSize());
                }}));

RANKCHECK_PLANT("summed_expert_shares_discarded", without_axis("ep", {.family = "experts"}),
                along("dp", "value", "local-only"),
                experts_subject({.shares = [](const Group& world, const at::Tensor& own) {
                  sum_over_ranks(world, own);
                  return own;
                }}));

// Every rank routes all tokens, and runs its own experts on them.
at::Tensor router_outside_the_region(const Rank& rank) {
  const Group ep = rank.axis("ep");
  const at::Tensor& x = rank.tensor("x");
  const at::Tensor gates = at::linear(x, rank.tensor("router")).sigmoid();
  const at::Tensor own_gates = gates.tensor_split(ep->getSize(), 1)[ep->getRank()];
  return sum_from_region(ep, (own_gates * at::linear(x, rank.tensor("experts")).sin()).sum(1));
}
RANKCHECK_PLANT("router_gradient_not_summed",
                {.inputs = {tensor("x", "n d", {.grad = false}), tensor("router", "e d"),
                            tensor("experts", "e/ep d")},
                 .output = tensor("output", "n")},
                along("ep", "gradient", "unsummed"), stateless(router_outside_the_region));

}  // namespace
}  // namespace rankcheck::distributed
