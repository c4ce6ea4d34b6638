#include "distributed/faulty/plant.h"

// The wrong ranks talk, or at the wrong time.
namespace rankcheck::distributed {
namespace {

at::Tensor over_the_world(BatchNormCall call, const Rank& rank) {
  call.group = rank.world;
  return sync_batch_norm(call);
}
RANKCHECK_PLANT("subgroup_ignored", {.family = "syncbn", .groups = true},
                {"value", "unknown", {2, 2}, {{"channels", 1}}},
                batch_norm_subject(over_the_world));

// The members' ranks within the group, 0 and up, index the statistics of the whole world.
at::Tensor first_ranks_for_members(const BatchNormCall& call, const Rank& rank) {
  const auto moments = [&](const at::Tensor& values, const Shards& counts) {
    return merge_statistics(stack_over_ranks(rank.world, local_statistics(values)), counts.rows);
  };
  return sync_batch_norm(call, {.moments = moments});
}
RANKCHECK_PLANT("group_rank_as_global_rank", {.family = "syncbn", .groups = true},
                {"value", "unknown", {2, 2}, {{"channels", 1}}},
                batch_norm_subject(first_ranks_for_members));

at::Tensor always_training(BatchNormCall call, const Rank& /*rank*/) {
  call.training = true;
  return sync_batch_norm(call);
}
RANKCHECK_PLANT("collective_in_eval_mode", {.family = "syncbn"},
                {"value", "unknown", {1}, {{"channels", 1}}}, batch_norm_subject(always_training));

at::Tensor logs_on_rank_zero(const Rank& rank) {
  const at::Tensor loss = local_clip(rank);
  if (rank.rank == 0) sum_over_ranks(rank.world, loss);
  return loss;
}
RANKCHECK_PLANT("branch_that_one_rank_takes", {.family = "clip"},
                {"collectives", "mismatch", {1, 1}, {{"d", 1}}}, stateless(logs_on_rank_zero));

RANKCHECK_PLANT("gradient_never_synced", {.family = "gradcache"},
                {"gradient", "unknown", {1, 1}, {{"k", 1}}},
                gradcache_subject({.syncs = [](bool) { return false; }}));

RANKCHECK_PLANT("synced_on_every_chunk", {.family = "gradcache", .uneven = true},
                {"collectives", "deadlock", {1, 2}, {{"k", 1}}},
                gradcache_subject({.syncs = [](bool) { return true; }}));

at::Tensor sum_read_too_soon(const at::Tensor& upstream, const Shards& shards) {
  const CallSite site;
  Tensors buffer{upstream.clone(at::MemoryFormat::Contiguous)};
  const auto work = shards.group->allreduce(buffer);
  const at::Tensor own = shards.own_part(buffer.front()).clone();
  work->wait();
  return own;
}
RANKCHECK_PLANT("buffer_read_before_wait", {.family = "gather"},
                {"gradient", "unwaited", {1, 1}, {{"d", 1}}},
                gather_subject(gather_with_backward(sum_read_too_soon)));

at::Tensor send_then_receive(const Group& group, const at::Tensor& sent, int distance,
                             std::int64_t /*rows*/) {
  const CallSite site;
  const int ranks = group->getSize();
  Tensors buffer{sent.detach().clone(at::MemoryFormat::Contiguous)};
  group->send(buffer, (group->getRank() + ranks + distance) % ranks, 0)->wait();
  group->recv(buffer, (group->getRank() + ranks - distance) % ranks, 0)->wait();
  return buffer.front();
}
RANKCHECK_PLANT("blocking_sends_in_a_cycle", {.family = "siglip"},
                {"collectives", "deadlock", {1, 1}, {{"d", 1}}},
                ring_siglip_subject({.pass = send_then_receive}));

// Rank 0 takes the other ranks' rows in the order in which they arrive.
at::Tensor gather_in_order_of_arrival(const at::Tensor& own_rows, const Shards& shards) {
  const CallSite site;
  const at::Tensor all = gather_by_all_reduce(own_rows, shards);
  Tensors own{own_rows.detach().contiguous()};
  if (shards.rank() != 0) shards.group->send(own, 0, 0)->wait();
  for (int arrival = 1; shards.rank() == 0 && arrival < shards.ranks(); ++arrival) {
    Tensors place{all.detach().narrow(0, arrival * shards.own(), shards.own())};
    shards.group->recvAnysource(place, 0)->wait();
  }
  return all;
}
RANKCHECK_PLANT("rows_in_order_of_arrival", {.family = "gather"},
                {"value", "flaky", {1, 1, 1}, {{"d", 1}}},
                gather_subject(gather_in_order_of_arrival));

}  // namespace
}  // namespace rankcheck::distributed
