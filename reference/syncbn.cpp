#include <numeric>

#include "rankcheck/subject.h"

namespace rankcheck::reference {
namespace {

at::Tensor by_channel(const at::Tensor& batch) {
  return batch.detach().transpose(0, 1).flatten(1);
}

void expose_statistics(const at::Tensor& x, const at::Tensor& output) {
  const at::Tensor mean = by_channel(x).mean(1);
  const at::Tensor centred = by_channel(x) - mean.unsqueeze(1);
  expose("mean", mean);
  expose("var", centred.square().mean(1));
  output.register_hook([centred](const at::Tensor& dy) {
    expose("mean_dy", by_channel(dy).mean(1));
    expose("mean_dy_xmu", (by_channel(dy) * centred).mean(1));
  });
}

// In eval mode without running statistics, some layers use the group's batch. Others, PyTorch's own
// among them, use each rank's.
constexpr int kEachRanksOwnBatch = 1;

int readings_of(const Case& test_case) {
  const bool evaluates_on_batch = std::ranges::any_of(test_case.steps, &Step::eval) &&
                                  !std::get<bool>(test_case.options.at("track_running_stats"));
  return evaluates_on_batch && test_case.ranks_per_group() > 1 ? 2 : 1;
}

// Its state starts at random: ones and zeros would hide a weight or a buffer that is never used.
class BatchNorm final : public Instance {
 public:
  explicit BatchNorm(const Rank& batch) {
    const auto drawn = [&](double low, double high) {
      return at::empty({batch.dim("channels")}, at::kDouble)
          .uniform_(low, high)
          .to(batch.parameter_dtype);
    };
    if (batch.flag("affine")) {
      weight_ = drawn(0.5, 1.5).requires_grad_();
      bias_ = drawn(-1, 1).requires_grad_();
      state_.parameters = {{"weight", weight_}, {"bias", bias_}};
    }
    if (batch.flag("track_running_stats")) {
      running_mean_ = drawn(-1, 1);
      running_var_ = drawn(0.5, 1.5);
      state_.buffers = {{"running_mean", running_mean_}, {"running_var", running_var_}};
    }
  }

  NamedTensors step(const Rank& batch) override {
    const at::Tensor& x = batch.tensor("x");
    const bool uses_batch = batch.training || !running_mean_.defined();
    const auto normalised = [&](const at::Tensor& rows) {
      return at::batch_norm(rows, weight_, bias_, running_mean_, running_var_, uses_batch,
                            batch.number("momentum"), batch.number("eps"), /*cudnn_enabled=*/false);
    };
    if (batch.reading == kEachRanksOwnBatch && !batch.training) {
      const std::vector<std::int64_t> rows(batch.shards.begin(), batch.shards.end());
      std::vector<at::Tensor> pieces = x.split_with_sizes(rows);
      for (at::Tensor& piece : pieces) {
        TORCH_CHECK(piece.numel() != piece.size(1), "a rank's own batch has one value a channel");
        piece = normalised(piece);
      }
      return as_terms(at::cat(pieces));
    }
    const at::Tensor output = normalised(x);
    if (uses_batch) expose_statistics(x, output);
    return as_terms(output);
  }

  State state() override { return state_; }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  at::Tensor running_mean_;
  at::Tensor running_var_;
  State state_;
};

// A batch's statistics need two values a channel, in each group.
bool has_enough_values(const Case& test_case) {
  const std::vector<std::string> spatial{"height", "width", "depth"};
  std::int64_t per_row = 1;
  for (std::int64_t axis = 2; axis < std::get<std::int64_t>(test_case.options.at("ndim")); ++axis) {
    per_row *= test_case.dims.at(spatial[axis - 2]);
  }
  const int size = test_case.ranks_per_group();
  for (const Step& step : test_case.steps) {
    const bool uses_batch =
        !step.eval || !std::get<bool>(test_case.options.at("track_running_stats"));
    for (auto first = step.rows.begin(); first != step.rows.end(); first += size) {
      if (std::accumulate(first, first + size, 0) * per_row < (uses_batch ? 2 : 1)) return false;
    }
  }
  return true;
}

const bool kSyncbnRegistered = register_family({
    .name = "syncbn",
    .signature = {.inputs = {{.name = "x",
                              .dims = {"channels", "height", "width", "depth"},
                              .grad = true,
                              .form = axes_by_option("ndim")}},
                  .output = Signature::Output::own_rows,
                  // The height takes a few cases past the 65,504 that float16 can count.
                  .dims = {{"height", whole_between(1, 131072)},
                           {"width", whole_between(1, 4)},
                           {"depth", whole_between(1, 3)}},
                  .options = {{"ndim", one_of({2L, 3L, 4L, 5L})},
                              {"eps", between(1e-6, 0.1, {1e-5, 1e-3})},
                              {"momentum", between(0.01, 1, {0.1, 1})},
                              {"affine", one_of({true, false})},
                              {"track_running_stats", one_of({true, false})}},
                  .exposed_statistics = {"mean", "var", "mean_dy", "mean_dy_xmu"},
                  .layer_arguments = {"channels", "eps", "momentum", "affine",
                                      "track_running_stats", "group"},
                  .ignored_buffers = {"num_batches_tracked"},
                  .admits = has_enough_values,
                  .takes_subgroups = true,
                  .readings = readings_of},
    .reference = stateful<BatchNorm>(),
});

}  // namespace
}  // namespace rankcheck::reference
