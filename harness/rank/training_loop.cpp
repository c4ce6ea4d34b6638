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
#include "harness/rank/whole.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/errors.h"

namespace rankcheck {

TrainingLoop::TrainingLoop(const Role& role, RunTaps& taps, RankRecord& record)
    : role_(role),
      taps_(taps),
      record_(record),
      recorder_(role, taps, record),
      feeder_(role),
      implementation_(role, feeder_.rank(), record) {}

void TrainingLoop::copy_state_to(Batch& batch) const {
  const auto [parameters, buffers, optimizer] = implementation_.tensors();
  recorder_.record_values(parameters, batch.parameters);
  recorder_.record_values(buffers, batch.buffers);
}

void TrainingLoop::run_steps() {
  const at::AutoGradMode grad_mode(true);
  taps_.begin_run();
  for (int step = 0; step < std::ssize(role_.test_case.steps); ++step) {
    record_.steps.push_back(run_step(step));
  }
  taps_.end_run();
}

StepRecord TrainingLoop::run_step(int step) {
  Heartbeat& heartbeat = *Heartbeat::current();
  ++heartbeat.rank_steps;
  heartbeat.start_turn(context_.rank);
  context_.step = step;
  take_draws_to_replay(step);
  taps_.begin_step(step);
  const std::unique_ptr<OwnStep> own_step =
      role_.plan.signature().backward
          ? std::make_unique<OwnStep>(role_, implementation_, taps_, record_)
          : nullptr;
  prepare_state(step);
  const NamedTensors leaves = feeder_.feed(step, taps_);
  const NamedTensors terms = call_subject(leaves, own_step.get());

  StepRecord record;
  if (role_.plan.signature().output == Signature::Output::loss) {
    const NamedTensors of_loss = recorder_.record_terms(terms, record);
    if (!has_called_backward(own_step.get())) backward_from_terms(of_loss);
  } else {
    if (terms.size() != 1) throw UsageError("it must return one tensor, not several");
    backward_from_output(terms.front().second, step, record);
  }
  if (!ends_after_forward()) {
    recorder_.record_gradients(leaves, record);
    if (role_.watches_inputs) record.changed_inputs = feeder_.changed_inputs(step);
    update_state(record, own_step.get());
  }
  recorder_.record_submissions(context_, record);
  taps_.end_step(record);
  return record;
}

NamedTensors TrainingLoop::call_subject(const NamedTensors& leaves, OwnStep* own_step) {
  RankInstrument* instrument = context_.instrument;
  if (instrument != nullptr) {
    for (const auto& [name, leaf] : leaves) instrument->on_leaf(name, leaf);
    for (const auto& [name, input] : feeder_.rank().tensors) instrument->on_leaf(name, input);
  }
  if (own_step != nullptr) own_step->begin();
  NamedTensors terms = forward();
  if (own_step != nullptr) own_step->end();
  const auto undefined = [](const auto& term) { return !term.second.defined(); };
  if (terms.empty() || std::ranges::any_of(terms, undefined)) {
    throw UsageError("it returns nothing; return the loss");
  }
  if (instrument == nullptr) return terms;
  for (auto& [name, term] : terms) instrument->on_result(name, term);
  return terms;
}

bool TrainingLoop::ends_after_forward() const {
  return role_.options.forward_only && context_.step + 1 == std::ssize(role_.test_case.steps);
}

void TrainingLoop::prepare_state(int step) {
  const SharedArrays& shifts = role_.batch.steps[step].shifts;
  if (shifts.empty() && !taps_.needs_introductions()) return;
  const auto [parameters, buffers, optimizer] = implementation_.tensors();
  for (const auto& [name, buffer] : buffers) {
    if (context_.instrument != nullptr) context_.instrument->on_leaf(name, buffer);
    taps_.introduce_state(buffer);
  }
  for (const auto& [name, parameter] : parameters) {
    if (context_.instrument != nullptr) context_.instrument->on_leaf(name, parameter);
    const auto shift = shifts.find(name);
    if (shift == shifts.end()) {
      taps_.introduce_state(parameter);
      continue;
    }
    Array values = to_array(whole_of(parameter));
    add_scaled(values,
               role_.contract.piece_of_state(context_.rank, name, shift->second, role_.batch),
               role_.batch.steps[step].shifted_by);
    assign_whole(parameter, values);
    taps_.introduce(parameter, &values);
  }
}

void TrainingLoop::take_draws_to_replay(int step) {
  if (role_.options.draws_of == nullptr) return;
  for (const RankRecord& rank : role_.options.draws_of->ranks) {
    if (step >= std::ssize(rank.steps)) continue;
    context_.draws.insert(rank.steps[step].draws.begin(), rank.steps[step].draws.end());
  }
}

NamedTensors TrainingLoop::forward() {
  const RunTaps::Scope tapped(taps_);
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

bool TrainingLoop::has_called_backward(const OwnStep* own_step) {
  if (own_step == nullptr) return false;
  if (!role_.may_leave_backward || own_step->has_stepped()) return true;
  const auto has_gradient = [](const auto& leaf) { return leaf.second.grad().defined(); };
  if (std::ranges::any_of(implementation_.tensors().parameters, has_gradient) ||
      std::ranges::any_of(feeder_.rank().tensors, has_gradient)) {
    return true;
  }
  if (!role_.plan.owns_steps()) return false;
  throw UsageError(
      "it takes no step, while the subject changes its own parameters; give it the same optimizer");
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
  record.output.emplace(taps_.values_of(output));
  const auto [root, gradient, layout] = feeder_.upstream_of(output, *record.output, step);
  record.terms[""] = dot(taps_.values_of(root), gradient);
  record.terms_of_loss = {""};
  if (!root.requires_grad()) return;
  const at::Tensor upstream = to_tensor(gradient, root.scalar_type(), layout, root.device());
  taps_.introduce(upstream);
  backward({root}, {upstream});
}

void TrainingLoop::backward(const std::vector<at::Tensor>& roots,
                            std::vector<at::Tensor> gradients) {
  if (roots.empty() || ends_after_forward()) return;
  if (role_.options.only_rank.value_or(context_.rank) != context_.rank) {
    for (at::Tensor& gradient : gradients) gradient = at::zeros_like(gradient);
  }
  const RunTaps::Scope tapped(taps_);
  implementation_.instance().backward(roots, gradients);
}

void TrainingLoop::update_state(StepRecord& record, OwnStep* own_step) {
  const auto [parameters, buffers, optimizer] = implementation_.tensors();
  for (const auto& [name, parameter] : parameters) {
    if (!feeder_.rank().tensors.contains(name)) continue;
    throw UsageError(fmt::format("'{}' names both an input and a parameter; rename one", name));
  }
  recorder_.record_values(buffers, record.buffers);
  if (role_.plan.owns_steps()) {
    record.gradients.merge(own_step->take_gradients());
    recorder_.record_values(optimizer, record.optimizer);
  } else {
    recorder_.record_gradients(parameters, record);
    take_sgd_step(role_, record_, parameters, record.gradients, taps_);
  }
  const bool is_last = context_.step + 1 == std::ssize(role_.test_case.steps);
  if (is_last || role_.plan.owns_steps() || !has_large_model(role_.batch)) {
    recorder_.record_values(parameters, record.parameters);
  }
}

}  // namespace rankcheck
