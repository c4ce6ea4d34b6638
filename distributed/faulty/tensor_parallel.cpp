#include "distributed/faulty/plant.h"
#include "distributed/gradient_norm.h"
#include "distributed/mlp.h"
#include "distributed/token_losses.h"

// A sum along `tp` is missing, or is made once too often.
namespace rankcheck::distributed {
namespace {

RANKCHECK_PLANT("column_input_gradient_not_summed", {.family = "mlp"},
                along("tp", "gradient", "unsummed"), mlp_subject({.enter = unchanged}));

RANKCHECK_PLANT("row_output_summed_in_both_passes", {.family = "mlp"},
                along("tp", "gradient", "scaled"),
                mlp_subject({.leave = differentiable_sum_over_ranks}));

at::Tensor bias_before_the_sum(const Rank& rank) {
  const Group tp = rank.axis("tp");
  const at::Tensor hidden = at::gelu(
      at::linear(copy_to_region(tp, rank.tensor("x")), rank.tensor("up"), rank.tensor("up_bias")));
  return sum_from_region(tp, at::linear(hidden, rank.tensor("down"), rank.tensor("down_bias")));
}
RANKCHECK_PLANT("bias_added_on_every_rank", {.family = "mlp"}, along("tp", "value", "unknown"),
                stateless(bias_before_the_sum));

RANKCHECK_PLANT("gain_not_summed_over_the_sequence", {.family = "sequence_mlp"},
                along("tp", "gradient", "unsummed"),
                sequence_mlp_subject({.share_gain = unchanged}));

// As DTensor's to_local() takes it, unless grad_placements says otherwise.
at::Tensor gather_as_if_replicated(const Group& tp, const at::Tensor& piece) {
  return with_backward(
      piece, stack_over_ranks(tp, piece).flatten(0, 1),
      [tp](const at::Tensor& part) { return part.tensor_split(tp->getSize())[tp->getRank()]; });
}
RANKCHECK_PLANT("partial_gradient_taken_as_whole", {.family = "sequence_mlp"},
                along("tp", "gradient", "cut"),
                sequence_mlp_subject({.enter = gather_as_if_replicated}));

// Its trainer adds up the gain's gradient, as `partial` says.
RANKCHECK_PLANT("gain_summed_twice",
                {.inputs = {tensor("x", "s/tp d"), tensor("gain", "d", {.partial = "tp"})},
                 .output = tensor("output", "s/tp d")},
                along("tp", "gradient", "scaled"), stateless([](const Rank& rank) {
                  return rank.tensor("x") * copy_to_region(rank.axis("tp"), rank.tensor("gain"));
                }));

RANKCHECK_PLANT("smoothing_over_own_words", {.family = "vocabulary_loss"},
                along("tp", "value", "unsummed"),
                vocabulary_subject({.mean_logit = [](const Group&, const at::Tensor& own,
                                                     std::int64_t) { return own.mean(1); }}));

at::Tensor sum_outside_autograd(const Group& tp, const at::Tensor& own) {
  return tp->getSize() == 1 ? own : sum_over_ranks(tp, own);
}
RANKCHECK_PLANT("exponentials_summed_outside_autograd", {.family = "vocabulary_loss"},
                along("tp", "gradient", "cut"),
                vocabulary_subject({.sum_of_exponentials = sum_outside_autograd}));

RANKCHECK_PLANT("gathered_logits_in_the_split_loss", {.family = "vocabulary_loss"},
                along("tp", "value", "unknown"),
                vocabulary_subject({.logits = [](const Group& tp, const at::Tensor& own) {
                  return gather_to_region(tp, own.t()).t();
                }}));

RANKCHECK_PLANT("token_mean_times_all_ranks", {.family = "vocabulary_loss"},
                along("tp", "value", "scaled"), vocabulary_subject({.averaged = {"dp", "tp"}}));

RANKCHECK_PLANT(
    "replicated_gradient_in_each_norm", {.family = "gradient_norm"},
    along("tp", "value", "unknown"),
    gradient_norm_subject({{"matrix", {"fsdp", "tp"}}, {"gain", {"fsdp", "tp"}}, {"scale", {}}}));

RANKCHECK_PLANT("shards_left_out_of_the_norm", {.family = "gradient_norm"},
                along("fsdp", "value", "local-only"),
                gradient_norm_subject({{"matrix", {"tp"}}, {"gain", {}}, {"scale", {}}}));

}  // namespace
}  // namespace rankcheck::distributed
