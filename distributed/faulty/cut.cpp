#include "distributed/faulty/plant.h"

// The value is right, and some of the gradient never arrives.
namespace rankcheck::distributed {
namespace {

at::Tensor own_slice(const at::Tensor& upstream, const Shards& shards) {
  return shards.own_part(upstream);
}
RANKCHECK_PLANT("backward_keeps_its_slice", {.family = "gather"},
                {"gradient", "cut", {1, 1}, {{"d", 1}}},
                gather_subject(gather_with_backward(own_slice)));

at::Tensor sum_of_slices(const at::Tensor& upstream, const Shards& shards) {
  return sum_over_ranks(shards.group, shards.own_part(upstream));
}
RANKCHECK_PLANT("backward_slices_before_summing", {.family = "gather"},
                {"gradient", "cut", {1, 1}, {{"d", 1}}},
                gather_subject(gather_with_backward(sum_of_slices)));

RANKCHECK_PLANT("gathered_rows_detached", {.family = "clip"}, {"gradient", "cut", {2}, {{"d", 2}}},
                local_clip_subject({.gather = concatenate_over_ranks}));

RANKCHECK_PLANT("spliced_with_local_loss", {.family = "clip"},
                {"gradient", "cut", {1, 1}, {{"d", 2}}},
                local_clip_subject({.gather = gather_spliced}));

at::Tensor pass_gradient_onward(const Group& group, const at::Tensor& sent, int distance,
                                std::int64_t rows) {
  const auto pass = [=](const at::Tensor& tensor) {
    return pass_round_ring(group, tensor, distance, rows);
  };
  return with_backward(sent, pass(sent), pass);
}
RANKCHECK_PLANT("ring_backward_wrong_way", {.family = "siglip"},
                {"gradient", "cut", {1, 1, 1}, {{"d", 2}}},
                ring_siglip_subject({.pass = pass_gradient_onward}));

// Its own reference has the same backward, so only the slope of the loss can tell.
at::Tensor spread_with_wrong_backward(const Rank& rank) {
  const at::Tensor all = gather_by_all_reduce(rank.tensor("x"), shards_of(rank));
  const at::Tensor squashed = all.detach().tanh();
  return with_backward(all, squashed,
                       [=](const at::Tensor& upstream) { return upstream * (1 - squashed); })
      .mean();
}
RANKCHECK_PLANT("wrong_custom_backward", {.inputs = {rows("x", {"d"})}},
                {"descent", "unknown", {1}, {{"d", 1}}}, stateless(spread_with_wrong_backward));

}  // namespace
}  // namespace rankcheck::distributed
