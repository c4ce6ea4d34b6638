#include "distributed/faulty/plant.h"

// Right in the usual mode, or in all but the state that it leaves.
namespace rankcheck::distributed {
namespace {

RANKCHECK_PLANT("biased_running_variance", {.family = "syncbn"},
                {"state", "scaled", {2}, {{"channels", 1}}},
                batch_norm_subject(BatchNormParts{
                    .variance_correction = [](double) { return 1.0; }}));

at::Tensor shortcut_for_one_rank(const at::Tensor& own_rows, const Shards& shards) {
  return shards.ranks() == 1 ? own_rows.detach() : gather_by_all_reduce(own_rows, shards);
}
RANKCHECK_PLANT("broken_on_one_rank", {.family = "gather"},
                {"gradient", "unknown", {1}, {{"d", 1}}}, gather_subject(shortcut_for_one_rank));

at::Tensor casts_its_weight(BatchNormCall call, const Rank& /*rank*/) {
  call.weight = widened(call.weight.clone());
  return sync_batch_norm(call);
}
RANKCHECK_PLANT("raises_without_affine", {.family = "syncbn"},
                {"completes", "exception", {2}, {{"channels", 1}}},
                batch_norm_subject(casts_its_weight));

at::Tensor clamps_its_running_variance(const BatchNormCall& call, const Rank& /*rank*/) {
  call.running_var.clamp_min_(0);
  return sync_batch_norm(call);
}
RANKCHECK_PLANT("raises_without_tracking", {.family = "syncbn"},
                {"completes", "exception", {2}, {{"channels", 1}}},
                batch_norm_subject(clamps_its_running_variance));

at::Tensor without_bias(Rank rank) {
  rank.tensors["bias"] = at::zeros_like(rank.tensor("bias"));
  return gathered_siglip(rank, gather_padded);
}
RANKCHECK_PLANT("bias_never_used", {.family = "siglip"}, {"value", "unknown", {1}, {{"d", 1}}},
                stateless(without_bias));

// No single device has a buffer of this size to compare it with.
class QueueOfOwnRows final : public Instance {
 public:
  explicit QueueOfOwnRows(const Rank& rank)
      : queue_(at::zeros({rank.world_size, rank.dim("d")},
                         at::device(rank.device).dtype(rank.dtype))) {}

  NamedTensors step(const Rank& rank) override {
    const at::Tensor& own_rows = rank.tensor("x");
    queue_ = at::cat({own_rows.detach(), queue_}).slice(0, 0, rank.world_size);
    return as_terms(gather_by_all_reduce(own_rows, shards_of(rank)).tanh().mean());
  }
  State state() override { return {.buffers = {{"queue", queue_}}}; }

 private:
  at::Tensor queue_;
};
RANKCHECK_PLANT("queue_of_own_rows", {.inputs = {rows("x", {"d"})}},
                {"replicas", "drift", {1, 1}, {{"d", 1}}}, stateful<QueueOfOwnRows>());

at::Tensor a_little_more_in_float16(const Rank& rank) {
  const at::Tensor loss = gather_by_all_reduce(rank.tensor("x"), shards_of(rank)).cos().mean();
  return rank.dtype == at::kHalf ? loss * 1.01 : loss;
}
RANKCHECK_PLANT("float16_path_off", {.inputs = {rows("x", {"d"})}},
                {"value", "dtype", {1}, {{"d", 1}}}, stateless(a_little_more_in_float16));

at::Tensor input_as_scratch(const at::Tensor& own_rows, const Shards& shards) {
  const at::Tensor all = gather_by_all_reduce(own_rows, shards);
  own_rows.detach().zero_();
  return all;
}
RANKCHECK_PLANT("input_overwritten", {.family = "gather"},
                {"determinism", "unknown", {1}, {{"d", 1}}}, gather_subject(input_as_scratch));

}  // namespace
}  // namespace rankcheck::distributed
