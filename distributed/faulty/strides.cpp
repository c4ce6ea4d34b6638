#include "distributed/faulty/plant.h"

// Right as long as tensors are contiguous, or small.
namespace rankcheck::distributed {
namespace {

at::Tensor reduce_as_it_comes(const at::Tensor& upstream, const Shards& shards) {
  const CallSite site;
  Tensors buffer{upstream};
  shards.group->allreduce(buffer)->wait();
  return shards.own_part(upstream);
}
RANKCHECK_PLANT("strided_gradient_to_collective", {.family = "gather"},
                {"collectives", "layout", {1, 1}, {{"d", 1}}},
                gather_subject(gather_with_backward(reduce_as_it_comes)));

at::Tensor reduce_a_copy(const at::Tensor& upstream, const Shards& shards) {
  reduce_as_it_comes(upstream.contiguous(), shards);
  return shards.own_part(upstream);
}
RANKCHECK_PLANT("result_written_to_a_copy", {.family = "gather"},
                {"gradient", "layout", {1, 1}, {{"d", 1}}},
                gather_subject(gather_with_backward(reduce_a_copy)));

at::Tensor gradient_read_with_input_strides(const BatchNormCall& call, const Rank& /*rank*/) {
  const at::Tensor output = sync_batch_norm(call);
  return with_backward(
      output, output,
      [strides = at::empty_like(call.x).strides().vec()](const at::Tensor& upstream) {
        return upstream.clone().as_strided(upstream.sizes(), strides);
      });
}
RANKCHECK_PLANT("gradient_assumed_laid_out_like_input", {.family = "syncbn"},
                {"gradient", "layout", {2}, {{"channels", 2}}},
                batch_norm_subject(gradient_read_with_input_strides));

Moments first_block_of_channels(const at::Tensor& values, const Shards& counts) {
  constexpr std::int64_t kBlock = 64;
  Moments moments = moments_by_welford(values, counts);
  moments.mean.slice(0, kBlock).zero_();
  moments.variance.slice(0, kBlock).fill_(1);
  return moments;
}
RANKCHECK_PLANT("channels_past_64_skipped", {.family = "syncbn"},
                {"value", "unknown", {2}, {{"channels", 65}}},
                batch_norm_subject(BatchNormParts{.moments = first_block_of_channels}));

}  // namespace
}  // namespace rankcheck::distributed
