#include "harness/rank/own_steps.h"

#include "harness/calls/run_setup.h"
#include "harness/case/array.h"
#include "harness/rank/whole.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {

OwnStep::OwnStep(const Role& role, const Implementation& implementation, RunTaps& taps,
                 RankRecord& rank)
    : role_(role), implementation_(implementation), taps_(taps), rank_(rank) {
  load_start();
}

OwnStep::~OwnStep() {
  context_.optimizer_watch = nullptr;
  for (const auto& [parameter, hook] : hooks_) parameter.remove_hook(hook);
}

void OwnStep::load_start() const {
  const SharedArrays& start = role_.batch.steps[context_.step].start;
  if (start.empty()) return;
  const auto [parameters, buffers, optimizer] = implementation_.tensors();
  for (const NamedTensors* tensors : {&parameters, &buffers, &optimizer}) {
    for (const auto& [name, tensor] : *tensors) {
      const auto whole = start.find(name);
      if (whole == start.end() || !tensor.is_floating_point() ||
          rank_.private_state.contains(name)) {
        continue;
      }
      const SharedArray own =
          role_.contract.piece_of_state(context_.rank, name, whole->second, role_.batch);
      if (tensor.sizes() != own->shape) continue;
      assign_whole(tensor, own);
      taps_.introduce(tensor, &*own);
    }
  }
}

void OwnStep::begin() {
  parameters_ = implementation_.tensors().parameters;
  for (const auto& [name, parameter] : parameters_) before_[name] = to_array(whole_of(parameter));
  if (role_.plan.handling.has_raw_gradients) watch_autograd();
  context_.optimizer_watch = this;
}

void OwnStep::watch_autograd() {
  for (const auto& [name, parameter] : parameters_) {
    if (!parameter.requires_grad()) continue;
    Array& sum = from_autograd_[name] = zeros(parameter.sizes().vec());
    hooks_.emplace_back(parameter,
                        parameter.register_hook([&sum, &name, this](const at::Tensor& part) {
                          reached_by_backward_.insert(name);
                          rank_.has_backward_after_step |= has_optimizer_;
                          if (part.defined()) add_scaled(sum, taps_.values_of(part), 1);
                        }));
  }
}

Array OwnStep::gradient_of(const at::Tensor& parameter) const {
  return parameter.grad().defined() ? taps_.values_of(parameter.grad())
                                    : zeros(parameter.sizes().vec());
}

// Adam turns the sign of a gradient that is all rounding into a whole step. The gradient itself has
// been recorded, so a fault in it is still seen.
void OwnStep::replace_gradient(const std::string& name, const at::Tensor& gradient) {
  const SharedArrays& given = role_.batch.steps[context_.step].gradients;
  const auto whole = given.find(name);
  if (whole == given.end() || !gradient.defined() || gradient.is_sparse()) return;
  const SharedArray own =
      role_.contract.piece_of_state(context_.rank, name, whole->second, role_.batch);
  if (gradient.sizes() != own->shape) return;
  assign_whole(gradient, own);
  taps_.introduce(gradient, &*own);
}

void OwnStep::before_step(const std::vector<at::Tensor>& parameters, bool may_replace) {
  has_optimizer_ = true;
  const HarnessAtWork harness;
  for (const at::Tensor& parameter : parameters) {
    const auto known = std::ranges::find_if(
        parameters_, [&](const auto& each) { return each.second.is_same(parameter); });
    if (known == parameters_.end()) {
      // Its parameters may lie where they are looked for only once it is known to take steps.
      RunSetup::current().remarks.owns_steps |= parameters_.empty();
      rank_.notes.insert(
          "an optimizer steps tensors that are no parameters of the subject or of a module input, "
          "so those count only through what they change");
      taps_.note_kink();
      continue;
    }
    const std::string& name = known->first;
    if (!role_.plan.owns_steps() || !parameter.requires_grad() || seen_.contains(name)) continue;
    (may_replace ? seen_ : seen_unless_it_communicates_).emplace(name, gradient_of(parameter));
    if (may_replace) replace_gradient(name, parameter.grad());
  }
}

void OwnStep::step_has_communicated() {
  // An optimizer within it may have seen them.
  if (!std::exchange(seen_unless_it_communicates_, {}).empty() && seen_.empty()) {
    rank_.notes.insert(
        "its optimizer communicates, so gradients are judged by their effect on its state and "
        "the parameters");
  }
}

void OwnStep::end() {
  context_.optimizer_watch = nullptr;
  for (const auto& [name, parameter] : parameters_) {
    const Array now = to_array(whole_of(parameter));
    if (now == *before_.at(name) || has_nan(before_.at(name))) continue;
    has_changed_ = true;
    if (reached_by_backward_.empty()) from_autograd_.erase(name);
  }
  RunSetup::current().remarks.owns_steps |= has_changed_;
  if (has_stepped() && seen_.empty()) taps_.note_kink();
}

// One that was assigned, as from torch.func, may have been clipped row by row before anyone saw it.
SharedArrays OwnStep::take_raw_gradients() {
  for (const auto& [name, gradient] : seen_) {
    if (!reached_by_backward_.contains(name) && max_abs(gradient) > 0) from_autograd_.erase(name);
  }
  if (from_autograd_.size() < hooks_.size()) {
    rank_.notes.insert(
        "some parameters move although no backward pass reaches them, so their gradients are not "
        "held to the slope of the loss");
  }
  return {std::move_iterator(from_autograd_.begin()), std::move_iterator(from_autograd_.end())};
}

SharedArrays OwnStep::take_gradients() {
  if (role_.plan.handling.has_raw_gradients) return take_raw_gradients();
  seen_.merge(seen_unless_it_communicates_);
  if (has_changed_ && !has_optimizer_) {
    rank_.notes.insert(
        "it steps without an optimizer that rankcheck sees, so gradients are judged by their "
        "effect on the parameters");
  }
  return std::move(seen_);
}

}  // namespace rankcheck
