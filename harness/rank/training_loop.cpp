#include "harness/rank/training_loop.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include <algorithm>
#include <optional>
#include "harness/base/heartbeat.h"
#include "harness/case/array.h"
#include "harness/rank/optimizer.h"
#include "harness/rank/recorder.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/errors.h"

namespace rankcheck {

TrainingLoop::TrainingLoop(const Role& role, Tap* tap, RankRecord& record)
    : role_(role),
      tap_(tap),
      record_(record),
      feeder_(role),
      implementation_(role, feeder_.rank(), record) {}

void TrainingLoop::copy_state_to(Batch& batch) const {
  const auto [parameters, buffers] = implementation_.tensors();
  record_values(parameters, batch.parameters);
  record_values(buffers, batch.buffers);
}

void TrainingLoop::run_steps() {
  const at::AutoGradMode grad_mode(true);
  for (int step = 0; step < std::ssize(role_.test_case.steps); ++step) {
    record_.steps.push_back(run_step(step));
  }
}

StepRecord TrainingLoop::run_step(int step) {
  Heartbeat& heartbeat = *Heartbeat::current();
  ++heartbeat.rank_steps;
  heartbeat.start_turn(context_.rank);
  take_draws_to_replay(step);
  const NamedTensors leaves = feeder_.feed(step);
  const NamedTensors terms = forward();
  const auto undefined = [](const auto& term) { return !term.second.defined(); };
  if (terms.empty() || std::ranges::any_of(terms, undefined)) {
    throw UsageError("it returns nothing; return the loss");
  }

  StepRecord record;
  if (role_.plan.signature().output == Signature::Output::loss) {
    record_terms(terms, record);
    if (!has_called_backward()) backward_from_terms(terms);
  } else {
    if (terms.size() != 1) throw UsageError("it must return one tensor, not several");
    backward_from_output(terms.front().second, step, record);
  }
  if (!role_.options.forward_only) {
    record_gradients(leaves, record);
    if (role_.watches_inputs) record.changed_inputs = feeder_.changed_inputs(step);
    update_state(record);
  }
  record_submissions(context_, record);
  return record;
}

void TrainingLoop::take_draws_to_replay(int step) {
  if (role_.options.draws_of == nullptr) return;
  for (const RankRecord& rank : role_.options.draws_of->ranks) {
    if (step >= std::ssize(rank.steps)) continue;
    context_.draws.insert(rank.steps[step].draws.begin(), rank.steps[step].draws.end());
  }
}

NamedTensors TrainingLoop::forward() {
  const TapScope tapped(tap_);
  const TapScope instrumented(context_.instrument, kInstrumentKey);
  Instance& instance = implementation_.instance();
  const std::optional<Dtype>& autocast = role_.test_case.autocast;
  if (!autocast || role_.in_float64) return instance.step(feeder_.rank());

  const at::DeviceType device = context_.device.type();
  const at::ScalarType usual = at::autocast::get_autocast_dtype(device);
  at::autocast::set_autocast_dtype(device, scalar_type_of(*autocast));
  at::autocast::set_autocast_enabled(device, true);
  const auto restore = c10::make_scope_exit([&] {
    at::autocast::set_autocast_enabled(device, false);
    at::autocast::set_autocast_dtype(device, usual);
    at::autocast::clear_cache();
  });
  return instance.step(feeder_.rank());
}

bool TrainingLoop::has_called_backward() {
  if (!role_.plan.signature().backward) return false;
  if (!role_.may_leave_backward) return true;
  const auto has_gradient = [](const auto& leaf) { return leaf.second.grad().defined(); };
  return std::ranges::any_of(implementation_.tensors().parameters, has_gradient) ||
         std::ranges::any_of(feeder_.rank().tensors, has_gradient);
}

void TrainingLoop::backward_from_terms(const NamedTensors& terms) {
  std::vector<at::Tensor> roots;
  std::vector<at::Tensor> gradients;
  for (const auto& [name, term] : terms) {
    if (!term.requires_grad()) continue;
    roots.push_back(term);
    gradients.push_back(at::ones_like(term));
  }
  backward(roots, gradients);
}

void TrainingLoop::backward_from_output(const at::Tensor& output, int step, StepRecord& record) {
  record.output = to_array(output);
  const auto [root, gradient, layout] = feeder_.upstream_of(output, *record.output, step);
  record.terms[""] = dot(to_array(root), gradient);
  if (!root.requires_grad()) return;
  backward({root}, {to_tensor(gradient, root.scalar_type(), layout, root.device())});
}

void TrainingLoop::backward(const std::vector<at::Tensor>& roots,
                            std::vector<at::Tensor> gradients) {
  if (roots.empty() || role_.options.forward_only) return;
  if (role_.options.only_rank.value_or(context_.rank) != context_.rank) {
    for (at::Tensor& gradient : gradients) gradient = at::zeros_like(gradient);
  }
  const TapScope tapped(tap_);
  const TapScope instrumented(context_.instrument, kInstrumentKey);
  implementation_.instance().backward(roots, gradients);
}

void TrainingLoop::update_state(StepRecord& record) {
  const auto [parameters, buffers] = implementation_.tensors();
  for (const auto& [name, parameter] : parameters) {
    if (!feeder_.rank().tensors.contains(name)) continue;
    throw UsageError(fmt::format("'{}' names both an input and a parameter; rename one", name));
  }
  record_values(buffers, record.buffers);
  record_gradients(parameters, record);
  take_sgd_step(role_, record_, parameters, record.gradients);
  record_values(parameters, record.parameters);
}

}  // namespace rankcheck
