#include "rankcheck/model.h"

#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <utility>

#include "harness/calls/rank_context.h"
#include "harness/case/array.h"
#include "harness/taps/tap.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {

DataParallel::DataParallel(std::shared_ptr<Model> model, Group world, at::ScalarType dtype,
                           at::Device device)
    : model_(std::move(model)),
      world_(std::move(world)),
      parameters_(model_->initial_parameters()) {
  for (auto& [name, parameter] : parameters_) {
    parameter = parameter.detach().to(device, dtype, false, /*copy=*/true).requires_grad_();
  }
}

at::Tensor DataParallel::forward(const at::Tensor& rows, bool sync) {
  std::vector<at::Tensor> tensors;
  tensors.reserve(parameters_.size());
  for (const auto& [name, parameter] : parameters_) tensors.push_back(parameter);
  const c10::impl::ExcludeDispatchKeyGuard not_the_subjects(kInstrumentKey);
  at::Tensor output = model_->forward(rows, tensors);
  if (sync && output.requires_grad() && world_->getSize() > 1) {
    output.register_hook(
        [self = shared_from_this()](const at::Tensor&) { self->average_after_this_backward(); });
  }
  return output;
}

void DataParallel::average_after_this_backward() {
  if (std::exchange(averaging_queued_, true)) return;
  torch::autograd::Engine::get_default_engine().queue_callback([self = shared_from_this()] {
    self->averaging_queued_ = false;
    // Shadows must still see these ops, or each rank's share would be rounded before the sum.
    const c10::impl::ExcludeDispatchKeyGuard not_the_subjects(kInstrumentKey);
    std::vector<at::Tensor> pieces;
    for (auto& [name, parameter] : self->parameters_) {
      if (!parameter.grad().defined()) parameter.mutable_grad() = at::zeros_like(parameter);
      pieces.push_back(parameter.grad().flatten());
    }
    std::vector bucket{at::cat(pieces) / self->world_->getSize()};
    const CallSite site;
    self->world_->allreduce(bucket)->getFuture();
    std::int64_t offset = 0;
    for (const auto& [name, parameter] : self->parameters_) {
      parameter.grad().copy_(
          bucket[0].narrow(0, offset, parameter.numel()).view(parameter.sizes()));
      offset += parameter.numel();
    }
  });
}

at::Tensor replayable_draw(const at::Tensor& numbered_rows, const at::Tensor& drawn) {
  const PlainOps plain;
  RankContext& context = RankContext::current();
  const Array digits = to_array(numbered_rows.slice(1, -kNumberColumns));
  Array draws = to_array(drawn);
  const std::int64_t width = elements_of(std::span(draws.shape).subspan(1));
  for (std::int64_t row = 0; row < digits.shape[0]; ++row) {
    std::int64_t number = 0;
    for (int digit = kNumberColumns - 1; digit >= 0; --digit) {
      number = (number * kNumberBase) + std::llround(digits.data[(row * kNumberColumns) + digit]);
    }
    const auto own = draws.data.begin() + (row * width);
    const auto first_pass = context.draws.try_emplace(number, own, own + width).first;
    if (context.replays_draws) std::ranges::copy(first_pass->second, own);
  }
  return context.replays_draws
             ? to_tensor(draws, drawn.scalar_type(), Layout::contiguous, drawn.device())
             : drawn;
}

}  // namespace rankcheck
