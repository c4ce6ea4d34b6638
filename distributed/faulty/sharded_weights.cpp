#include "distributed/faulty/plant.h"
#include "distributed/regions.h"

// As under FSDP or ZeRO, each rank keeps a shard of the weights.
namespace rankcheck::distributed {
namespace {

Declaration sharded(bool uneven) {
  return {.inputs = {rows("x", {"h"}, {.grad = false}), tensor("weight", "h/dp")},
          .uneven = uneven};
}

PlantedFault with_unequal_shards(std::string property) {
  return along("dp", std::move(property), "uneven");
}

at::Tensor whole_weight(const Rank& rank, const Gather& gather = gather_by_all_reduce) {
  const at::Tensor& own = rank.tensor("weight");
  return gather(own, exchange_row_counts(rank.world, own.size(0), rank.device));
}

at::Tensor loss_with(const at::Tensor& weight, const Rank& rank) {
  return share_of_mean(widened((rank.tensor("x") * weight).sin()).sum(), shards_of(rank));
}

at::Tensor of_full_shards_only(const at::Tensor& upstream, const Shards& shards) {
  const bool is_full = shards.own() == shards.rows.front();
  return shards.own_part(sum_over_ranks(shards.group, upstream)) * (is_full ? 1 : 0);
}
RANKCHECK_PLANT("short_last_shard_never_updated", sharded(true), with_unequal_shards("gradient"),
                stateless([](const Rank& rank) {
                  return loss_with(whole_weight(rank, gather_with_backward(of_full_shards_only)),
                                   rank);
                }));

RANKCHECK_PLANT("reduced_before_the_last_accumulation", sharded(false),
                along("dp", "gradient", "cut"), stateless([](const Rank& rank) {
                  const at::Tensor reduced = loss_with(whole_weight(rank), rank);
                  return reduced + loss_with(whole_weight(rank, gather_spliced) * 2, rank);
                }));

RANKCHECK_PLANT("size_guessed_from_own_shard", sharded(true), with_unequal_shards("value"),
                stateless([](const Rank& rank) {
                  return loss_with(whole_weight(rank), rank) /
                         (rank.tensor("weight").size(0) * rank.world_size);
                }));

// Takes its own steps on a matrix that is split along `tp`.
class ShardedOptimizer final : public Instance {
 public:
  using Norm = std::function<at::Tensor(const Rank&, const at::Tensor& gradient)>;

  ShardedOptimizer(const Rank& rank, Norm norm) : norm_(std::move(norm)) {
    const at::Tensor whole = at::randn({rank.dim("h"), 2}, at::kDouble).to(rank.device, rank.dtype);
    const std::int64_t each = (rank.dim("h") + rank.world_size - 1) / rank.world_size;
    weight_ = whole.slice(0, rank.rank * each, (rank.rank + 1) * each).clone().requires_grad_();
  }

  NamedTensors step(const Rank& rank) override {
    const at::Tensor loss =
        sum_from_region(rank.world, widened(at::linear(rank.tensor("x"), weight_).sin()).sum());
    loss.backward();
    before_optimizer_step({weight_});
    const at::NoGradGuard no_grad;
    weight_ -= weight_.grad() / (norm_(rank, weight_.grad()) + 1) / 8;
    weight_.mutable_grad().reset();
    return as_terms(loss);
  }

  State state() override { return {.parameters = {{"weight", weight_}}}; }

 private:
  Norm norm_;
  at::Tensor weight_;
};

Declaration own_steps(bool empty) {
  return {.inputs = {tensor("x", "n 2", {.grad = false})},
          .backward = true,
          .empty = empty,
          .layouts = {tensor("weight", "h/tp 2")}};
}

RANKCHECK_PLANT("matrix_update_from_own_shard", own_steps(false),
                along("tp", "state", "local-only"),
                stateful<ShardedOptimizer>([](const Rank&, const at::Tensor& own) {
                  return own.norm();
                }));

at::Tensor norm_unless_empty(const Rank& rank, const at::Tensor& own) {
  const at::Tensor squares = widened(own).square().sum();
  return own.numel() == 0 ? squares : sum_over_ranks(rank.world, squares).sqrt();
}
RANKCHECK_PLANT("empty_shard_skips_the_norm", own_steps(true),
                along("tp", "collectives", "deadlock"),
                stateful<ShardedOptimizer>(norm_unless_empty));

}  // namespace
}  // namespace rankcheck::distributed
