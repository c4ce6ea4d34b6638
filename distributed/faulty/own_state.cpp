#include "distributed/faulty/plant.h"

// Codebooks, metrics and optimizers that keep state of their own.
namespace rankcheck::distributed {
namespace {

// Its codes follow the mean of all rows, as a vector quantiser's follow those of its clusters.
class Codebook final : public Instance {
 public:
  using MeanOfAll = at::Tensor (*)(const Rank&, const at::Tensor& own_mean);

  Codebook(const Rank& rank, MeanOfAll mean_of_all)
      : mean_of_all_(mean_of_all),
        codes_(at::zeros({2, rank.dim("d")}, at::device(rank.device).dtype(rank.dtype))) {}

  NamedTensors step(const Rank& rank) override {
    const at::Tensor& x = rank.tensor("x");
    const at::Tensor loss = widened(x - codes_).sin().mean();
    codes_ = (codes_ + mean_of_all_(rank, x.detach().mean(0))) / 2;
    return as_terms(loss);
  }

  State state() override { return {.buffers = {{"codes", codes_}}}; }

 private:
  MeanOfAll mean_of_all_;
  at::Tensor codes_;
};

Declaration codebook() {
  return {.inputs = {rows("x", {2, "d"})}, .strided = false};
}

at::Tensor reduced_into_a_temporary(const Rank& rank, const at::Tensor& own_mean) {
  const at::Tensor by_column = own_mean.t() / rank.world_size;
  Tensors buffer{by_column.contiguous()};
  rank.world->allreduce(buffer)->wait();
  return by_column.t();
}
RANKCHECK_PLANT("codes_reduced_into_a_temporary", codebook(),
                {"state", "unknown", {1, 1}, {{"d", 2}}},
                stateful<Codebook>(&reduced_into_a_temporary));

at::Tensor first_ranks_mean(const Rank& rank, const at::Tensor& own_mean) {
  Tensors buffer{own_mean.contiguous()};
  rank.world->broadcast(buffer)->wait();
  return buffer.front();
}
RANKCHECK_PLANT("codes_broadcast_from_own_rows", codebook(),
                {"state", "unknown", {1, 1}, {{"d", 1}}}, stateful<Codebook>(&first_ranks_mean));

class OwnSgd final : public Instance {
 public:
  struct Habits {
    bool averages = true;
    bool steps_for_each_row = false;
  };

  OwnSgd(const Rank& rank, Habits habits)
      : habits_(habits),
        code_(
            at::ones({rank.dim("d")}, at::device(rank.device).dtype(rank.dtype)).requires_grad_()) {
  }

  NamedTensors step(const Rank& rank) override {
    const at::Tensor& x = rank.tensor("x");
    const at::Tensor before = loss_on(x).detach();
    for (const at::Tensor& part : x.split(habits_.steps_for_each_row ? 1 : rank.rows)) {
      loss_on(part).backward();
      const at::NoGradGuard no_grad;
      const at::Tensor own = std::exchange(code_.mutable_grad(), {});
      code_ -= (habits_.averages ? sum_over_ranks(rank.world, own) / rank.world_size : own) / 4;
    }
    return as_terms(before);
  }

  State state() override { return {.parameters = {{"code", code_}}}; }

 private:
  [[nodiscard]] at::Tensor loss_on(const at::Tensor& x) const {
    return widened(x - code_).sin().mean();
  }

  Habits habits_;
  at::Tensor code_;
};

Declaration own_sgd() {
  return {.inputs = {rows("x", {"d"}, {.grad = false})},
          .reference = stateful<OwnSgd>(OwnSgd::Habits()),
          .backward = true};
}

RANKCHECK_PLANT("codes_stepped_by_each_rank", own_sgd(), {"state", "drift", {1, 1}, {{"d", 1}}},
                stateful<OwnSgd>(OwnSgd::Habits{.averages = false}));

RANKCHECK_PLANT("update_for_each_micro_batch", own_sgd(), {"state", "unknown", {2}, {{"d", 1}}},
                stateful<OwnSgd>(OwnSgd::Habits{.steps_for_each_row = true}));

// The mean of all rows so far. It leaves the sum over the ranks in its own state.
class RunningMean final : public Instance {
 public:
  explicit RunningMean(const Rank& rank)
      : totals_{at::zeros({2}, at::device(rank.device).dtype(at::kDouble))} {}

  NamedTensors step(const Rank& rank) override {
    const at::Tensor x = rank.tensor("x").to(at::kDouble);
    totals_.front() += at::stack({x.sum(), at::ones_like(x).sum()});
    rank.world->allreduce(totals_)->wait();
    return {{"mean", totals_.front()[0] / totals_.front()[1]}};
  }

 private:
  Tensors totals_;
};

Declaration metric(bool empty) {
  return {.inputs = {rows("x", {}, {.grad = false})}, .empty = empty, .replicated = {"mean"}};
}

RANKCHECK_PLANT("sync_changes_the_metric", metric(false), {"value", "unknown", {1, 1}, {}},
                stateful<RunningMean>());

NamedTensors from_each_ranks_mean(const Rank& rank) {
  const at::Tensor own = widened(rank.tensor("x")).mean() * rank.rows;
  return {{"mean", sum_over_ranks(rank.world, own) / shards_of(rank).total()}};
}
RANKCHECK_PLANT("metric_of_a_rank_without_data", metric(true), {"value", "uneven", {0, 1}, {}},
                stateless(from_each_ranks_mean));

}  // namespace
}  // namespace rankcheck::distributed
