#include "distributed/faulty/plant.h"
#include "distributed/token_losses.h"

// A language model's loss is averaged over the wrong count.
namespace rankcheck::distributed {
namespace {

Declaration accumulating() {
  return {.family = "token_loss", .backward = true};
}

RANKCHECK_PLANT("mean_of_token_means", accumulating(), {"value", "unweighted", {1, 1}, {{"v", 2}}},
                accumulating_subject([](const at::Tensor& sum, const TokenCounts& counts) {
                  return sum / counts.of_rank.clamp_min(1);
                }));

RANKCHECK_PLANT("global_count_averaged_again", accumulating(),
                {"value", "scaled", {1, 1}, {{"v", 2}}},
                accumulating_subject([](const at::Tensor& sum, const TokenCounts& counts) {
                  return sum / counts.of_all_ranks;
                }));

RANKCHECK_PLANT("micro_batches_weighted_by_rows", accumulating(),
                {"value", "unweighted", {2}, {{"v", 2}}},
                accumulating_subject([](const at::Tensor& sum, const TokenCounts& counts) {
                  return sum / counts.own.clamp_min(1) * counts.share_of_rows;
                }));

RANKCHECK_PLANT("divided_by_micro_batches_twice", accumulating(),
                {"value", "scaled", {2}, {{"v", 2}}},
                accumulating_subject([](const at::Tensor& sum, const TokenCounts& counts) {
                  return share_of_token_mean(sum, counts) / counts.micro_batches;
                }));

RANKCHECK_PLANT("only_logged_loss_divided", accumulating(), {"gradient", "scaled", {2}, {{"v", 2}}},
                accumulating_subject([](const at::Tensor& sum, const TokenCounts& counts) {
                  return with_gradient_scaled(share_of_token_mean(sum, counts),
                                              counts.micro_batches);
                }));

// As a pipeline's schedule does, it divides by the number of micro-batches: but after each one.
at::Tensor rescaled_after_each(const Rank& rank) {
  const at::Tensor& weight = rank.tensor("weight");
  const Tensors micro_batches = rank.tensor("x").split(1);
  at::Tensor total = at::zeros({}, weight.options());
  for (const at::Tensor& each : micro_batches) {
    const at::Tensor loss = (each * weight).sin().sum();
    loss.backward();
    weight.mutable_grad().div_(rank.rows);
    total += loss.detach() / rank.rows;
  }
  return total;
}

at::Tensor in_one_batch(const Rank& whole) {
  return (whole.tensor("x") * whole.tensor("weight")).sin().sum(1).mean();
}
RANKCHECK_PLANT("accumulated_gradient_rescaled_each_time",
                {.inputs = {rows("x", {"d"}, {.grad = false}), shared("weight", {"d"})},
                 .reference = stateless(in_one_batch),
                 .backward = true},
                {"gradient", "unknown", {2}, {{"d", 1}}}, stateless(rescaled_after_each));

}  // namespace
}  // namespace rankcheck::distributed
