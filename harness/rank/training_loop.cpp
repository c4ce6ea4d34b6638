#include "harness/rank/training_loop.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <utility>

#include "harness/contract/contract.h"
#include "harness/base/random.h"
#include "harness/case/shape.h"
#include "harness/taps/noise.h"
#include "harness/taps/watch.h"
#include "harness/taps/widen.h"
#include "harness/tensors/gpu.h"
#include "harness/calls/group.h"
#include "harness/tensors/random_state.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/errors.h"
#include "rankcheck/model.h"

namespace rankcheck {
namespace {

std::unique_ptr<Tap> make_tap(const RunOptions& options, int rank, OpSummary& ops) {
  std::unique_ptr<Tap> tap;
  if (options.watch) tap = make_watch_tap(ops);
  if (options.noise) tap = make_noise_tap(*options.noise, rank, ops);
  return options.widen ? make_widening_tap(std::move(tap)) : std::move(tap);
}

Array gradient_of(const at::Tensor& leaf) {
  return leaf.grad().defined() ? to_array(leaf.grad()) : zeros(leaf.sizes().vec());
}

void append(NamedTensors& list, const NamedTensors& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

RankProgram::RankProgram(const Role& role, RankRecord& record, OpSummary& ops)
    : role_(role), record_(record), tap_(make_tap(role.options, context_.rank, ops)) {
  const Factory& factory = role.is_reference ? role.plan.reference : role.plan.subject.factory;
  rank_.world = rank_.group = world_group();
  if (role.options.instrument != nullptr) instrument_ = role.options.instrument->attach();
  context_.instrument = instrument_.get();
  rank_.rank = rank_.world->getRank();
  rank_.world_size = rank_.world->getSize();
  rank_.dtype = type_for(role.test_case.dtype);
  rank_.parameter_dtype =
      role.plan.signature().is_layer() ? type_for(role.test_case.parameter_dtype()) : rank_.dtype;
  // A family's reference is the same on any device, and quicker on the CPU.
  const bool of_family = role.is_reference && role.plan.reference_kind == Plan::Reference::family;
  if (role.plan.on_gpu && !of_family) rank_.device = context_.device = claim_gpu();
  rank_.test_case = &role.test_case;
  describe_step(0);
  join_subgroup();
  if (factory.host) host_ = factory.host(rank_);
  context_.host = host_.get();
  context_.replays_draws = role.is_reference;
  // Equal everywhere while things are built, and then different on each rank, as in training.
  seed(role.test_case.seed);
  build_models();
  instance_ = factory.build(rank_);
  load_state();
  seed(Random(role.test_case.seed).at(context_.rank).at(role.options.other_random_state).next());
}

RankProgram::~RankProgram() {
  context_.host = nullptr;
  context_.instrument = nullptr;
}

bool RankProgram::in_case_dtype() const {
  return !role_.is_reference || role_.options.in_case_dtype;
}

at::ScalarType RankProgram::type_for(Dtype dtype) const {
  return in_case_dtype() ? scalar_type_of(dtype) : at::kDouble;
}

Layout RankProgram::layout_for(Layout layout) const {
  return role_.is_reference ? Layout::contiguous : layout;
}

int RankProgram::shard_count() const {
  return role_.is_reference ? role_.test_case.ranks_per_group() : 1;
}

void RankProgram::describe_step(int step) {
  const Step& planned = role_.test_case.steps[step];
  const auto first = planned.rows.begin() + first_shard();
  context_.step = step;
  rank_.shards.assign(first, first + shard_count());
  rank_.rows = total_rows(rank_.shards);
  rank_.training = !planned.eval;
}

void RankProgram::join_subgroup() {
  const int size = role_.test_case.group_size;
  if (size == 0 || role_.is_reference) return;
  std::vector<int> members(size);
  std::iota(members.begin(), members.end(), context_.rank / size * size);
  rank_.group = make_group(fmt::format("ranks from {}", members.front()), members);
}

void RankProgram::build_models() {
  for (const Input& input : role_.plan.signature().inputs) {
    const auto factory = role_.plan.models.find(input.name);
    if (factory == role_.plan.models.end()) continue;
    rank_.models[input.name] =
        !input.tied_to.empty() && rank_.flag("tied")
            ? rank_.models.at(input.tied_to)
            : std::make_shared<DataParallel>(factory->second(rank_), rank_.world, rank_.dtype,
                                             rank_.device);
  }
}

void RankProgram::seed(std::uint64_t value) {
  const auto low_bits = static_cast<std::uint32_t>(value);
  seed_generators(rank_.device, low_bits);
  if (host_) host_->seed(low_bits);
}

State RankProgram::state() const {
  State state = instance_->state();
  std::set<const DataParallel*> seen;
  for (const Input& input : role_.plan.signature().inputs) {
    const auto model = rank_.models.find(input.name);
    if (model == rank_.models.end() || !seen.insert(model->second.get()).second) continue;
    for (const auto& [name, parameter] : model->second->parameters()) {
      state.synced_parameters.emplace_back(input.name + "." + name, parameter);
    }
  }
  return state;
}

void RankProgram::copy_state_to(Batch& batch) {
  State own = state();
  append(own.parameters, own.synced_parameters);
  for (const auto& [name, tensor] : own.parameters) batch.parameters[name] = to_array(tensor);
  for (const auto& [name, tensor] : own.buffers) batch.buffers[name] = to_array(tensor);
}

void RankProgram::load_state() {
  State own = state();
  for (const auto& [name, tensor] : own.synced_parameters) record_.synced_parameters.insert(name);
  append(own.parameters, own.synced_parameters);
  const auto load = [&](const NamedTensors& tensors, const NamedArrays& start, bool overwrite) {
    for (const auto& [name, tensor] : tensors) {
      const auto found = start.find(name);
      if (found == start.end() || tensor.sizes() != found->second.shape ||
          (!overwrite && to_array(tensor) != found->second)) {
        record_.private_state.insert(name);
      } else if (overwrite) {
        assign(tensor, found->second);
      }
    }
  };
  load(own.parameters, role_.batch.parameters, true);
  // Built from the same seed as its own reference, a subject's buffer differs only where it is
  // meant to, as a label offset or a world size does.
  load(own.buffers, role_.batch.buffers,
       role_.is_reference || role_.plan.reference_kind != Plan::Reference::itself);
}

Array RankProgram::own_part(const Input& input, int step) const {
  const Array& whole = role_.batch.steps[step].inputs.at(input.name);
  if (!input.is_split()) return whole;
  const std::int64_t fold = fold_of(input, role_.test_case);
  return slice_rows(whole, first_row(role_.test_case.steps[step].rows, first_shard()) * fold,
                    rank_.rows * fold);
}

// Returns the tensors that gradients accumulate in.
NamedTensors RankProgram::make_inputs(int step) {
  NamedTensors leaves;
  for (const Input& input : role_.plan.signature().inputs) {
    if (!input.is_tensor()) continue;
    const bool real = input.kind == Input::Kind::rows || input.kind == Input::Kind::shared;
    const Layout layout =
        input.is_scalar() ? Layout::contiguous : role_.test_case.inputs.at(input.name).layout;
    at::Tensor tensor = to_tensor(own_part(input, step),
                                  real ? type_for(dtype_of(input, role_.test_case)) : at::kLong,
                                  layout_for(layout), rank_.device);
    if (input.grad) leaves.emplace_back(input.name, tensor.requires_grad_());
    // Rows stand for a network's output, which is no leaf. A whole step may use their .grad.
    if (input.grad && input.is_split() && !role_.plan.signature().backward) {
      tensor = at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options()).copy_(tensor);
    }
    rank_.tensors[input.name] = tensor;
  }
  return leaves;
}

NamedTensors RankProgram::forward() {
  const TapScope tapped(tap_.get());
  const TapScope instrumented(instrument_.get(), kInstrumentKey);
  const std::optional<Dtype>& autocast = role_.test_case.autocast;
  if (!autocast || !in_case_dtype()) return instance_->step(rank_);
  const at::DeviceType device = rank_.device.type();
  const at::ScalarType usual = at::autocast::get_autocast_dtype(device);
  at::autocast::set_autocast_dtype(device, scalar_type_of(*autocast));
  at::autocast::set_autocast_enabled(device, true);
  const auto restore = c10::make_scope_exit([&] {
    at::autocast::set_autocast_enabled(device, false);
    at::autocast::set_autocast_dtype(device, usual);
    at::autocast::clear_cache();
  });
  return instance_->step(rank_);
}

void RankProgram::run_backward(const std::vector<at::Tensor>& roots,
                               std::vector<at::Tensor> gradients) {
  if (roots.empty() || role_.options.forward_only) return;
  if (role_.options.only_rank.value_or(context_.rank) != context_.rank) {
    for (at::Tensor& gradient : gradients) gradient = at::zeros_like(gradient);
  }
  const TapScope tapped(tap_.get());
  const TapScope instrumented(instrument_.get(), kInstrumentKey);
  instance_->backward(roots, gradients);
}

// A whole step calls backward itself. Its declared reference may leave that to the loop.
bool RankProgram::has_called_backward() const {
  if (!role_.plan.signature().backward) return false;
  if (!role_.is_reference || role_.plan.reference_kind != Plan::Reference::declared) return true;
  State own = state();
  append(own.parameters, own.synced_parameters);
  append(own.parameters, {rank_.tensors.begin(), rank_.tensors.end()});
  return std::ranges::any_of(own.parameters,
                             [](const auto& leaf) { return leaf.second.grad().defined(); });
}

void RankProgram::backward_from_terms(const NamedTensors& terms, StepRecord& record) {
  std::vector<at::Tensor> roots;
  std::vector<at::Tensor> gradients;
  for (const auto& [name, term] : terms) {
    if (term.numel() != 1) {
      throw UsageError(fmt::format(
          "it returns {}of shape {}, where a scalar loss is expected; reduce it, as with .mean()",
          name.empty() ? "a tensor " : fmt::format("the term '{}' ", name), term.sizes().vec()));
    }
    record.terms[name] = to_array(term).data.front();
    if (!term.requires_grad()) continue;
    roots.push_back(term);
    gradients.push_back(at::ones_like(term));
  }
  if (!has_called_backward()) run_backward(roots, gradients);
}

void RankProgram::backward_from_output(const NamedTensors& terms, int step, StepRecord& record) {
  if (terms.size() != 1) throw UsageError("it must return one tensor, not several");
  at::Tensor output = terms.front().second;
  record.output = to_array(output);
  const auto shards =
      std::span(role_.batch.steps[step].upstream).subspan(first_shard(), shard_count());
  Array upstream;
  for (const Array& shard : shards) append_rows(upstream, shard);
  const bool serves_all = role_.plan.signature().output == Signature::Output::all_rows;
  const Shape& wanted = serves_all ? shards.front().shape : upstream.shape;
  if (record.output->shape != wanted) {
    if (role_.is_reference) {
      throw UsageError(fmt::format("it returns a tensor of shape {}, where {} is expected",
                                   record.output->shape, wanted));
    }
    // The comparison reports the shape. Backward still runs, so that the ranks stay in step.
    upstream = *record.output;
  } else if (serves_all && role_.is_reference) {
    upstream.shape = wanted;
    upstream.shape.insert(upstream.shape.begin(), shard_count());
    output = output.expand(upstream.shape);
  }
  record.terms[""] = dot(to_array(output), upstream);
  if (!output.requires_grad()) return;
  const Layout layout =
      record.output->shape == wanted ? role_.test_case.upstream_layout : Layout::contiguous;
  run_backward({output},
               {to_tensor(upstream, output.scalar_type(), layout_for(layout), output.device())});
}

void RankProgram::record_inputs(const NamedTensors& leaves, int step, StepRecord& record) const {
  for (const auto& [name, leaf] : leaves) record.gradients[name] = gradient_of(leaf);
  if (role_.is_reference) return;
  for (const Input& input : role_.plan.signature().inputs) {
    if (input.is_tensor() && to_array(rank_.tensor(input.name)) != own_part(input, step)) {
      record.changed_inputs.push_back(input.name);
    }
  }
}

// One SGD step with the gradient that DDP would give, less any factor that the author intends.
void RankProgram::descend(const std::string& name, const at::Tensor& parameter, Array gradient,
                          int step) {
  if (record_.private_state.contains(name) || role_.plan.skips(name)) return;
  if (!record_.synced_parameters.contains(name) && context_.world_size > 1) {
    std::vector total{to_tensor(gradient, at::kDouble, Layout::contiguous, rank_.device)};
    context_.harness_activity = "the averaging of gradients that follows the step";
    rank_.world->allreduce(total)->wait();
    context_.harness_activity.clear();
    gradient = to_array(total.front());
  }
  Array updated = to_array(parameter);
  add_scaled(
      updated, gradient,
      -kLearningRate / gradient_divisor(role_.plan, role_.test_case, role_.is_reference,
                                        record_.synced_parameters.contains(name), name, step));
  assign(parameter, updated);
}

void RankProgram::record_and_update_state(int step, StepRecord& record) {
  State own = state();
  append(own.parameters, own.synced_parameters);
  for (const auto& [name, buffer] : own.buffers) record.buffers[name] = to_array(buffer);
  for (auto& [name, parameter] : own.parameters) {
    if (rank_.tensors.contains(name)) {
      throw UsageError(fmt::format("'{}' names both an input and a parameter; rename one", name));
    }
    if (parameter.requires_grad()) {
      record.gradients[name] = gradient_of(parameter);
      descend(name, parameter, record.gradients[name], step);
      parameter.mutable_grad().reset();
    }
    record.parameters[name] = to_array(parameter);
  }
}

void RankProgram::run_steps() {
  const at::AutoGradMode grad_mode(true);
  for (int step = 0; step < std::ssize(role_.test_case.steps); ++step) {
    describe_step(step);
    if (const Run* subject = role_.options.draws_of) {
      for (const RankRecord& rank : subject->ranks) {
        if (step >= std::ssize(rank.steps)) continue;
        context_.draws.insert(rank.steps[step].draws.begin(), rank.steps[step].draws.end());
      }
    }
    StepRecord record;
    const NamedTensors leaves = make_inputs(step);
    const NamedTensors terms = forward();
    const auto undefined = [](const auto& term) { return !term.second.defined(); };
    if (terms.empty() || std::ranges::any_of(terms, undefined)) {
      throw UsageError("it returns nothing; return the loss");
    }
    if (role_.plan.signature().output == Signature::Output::loss) {
      backward_from_terms(terms, record);
    } else {
      backward_from_output(terms, step, record);
    }
    if (!role_.options.forward_only) {
      record_inputs(leaves, step, record);
      record_and_update_state(step, record);
    }
    for (const auto& [name, tensor] : std::exchange(context_.exposed, {})) {
      record.exposed[name] = to_array(tensor);
    }
    record.draws = std::exchange(context_.draws, {});
    record_.steps.push_back(std::move(record));
  }
}

}  // namespace rankcheck
