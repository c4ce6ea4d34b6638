#include "harness/places/probes/routes.h"

#include <ATen/MemoryOverlap.h>

#include "harness/places/probes/exchanges.h"
#include "harness/sites/site.h"
#include "harness/taps/op_traits.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

std::int64_t length_of_storage(const at::Tensor& tensor) {
  return static_cast<std::int64_t>(tensor.storage().nbytes() / tensor.itemsize());
}

// Where in its storage each element lies.
at::Tensor offsets_of(const at::Tensor& tensor) {
  return at::arange(length_of_storage(tensor), tensor.options().dtype(at::kLong))
      .as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset())
      .reshape(-1);
}

at::Tensor whole_route(const at::Tensor& route, const at::Tensor& with_gradient,
                       const at::Tensor& like) {
  if (route.defined()) return route;
  at::Tensor none = at::zeros({length_of_storage(like)}, like.options());
  if (!with_gradient.defined()) return none;
  return none.index_copy(0, offsets_of(with_gradient), with_gradient.reshape(-1));
}

template <typename Replace>
void replace_tensors(c10::IValue& value, const Replace& replace) {
  if (value.isTensor() && value.toTensor().defined()) value = replace(value.toTensor());
  if (!value.isTensorList()) return;
  std::vector<at::Tensor> tensors = value.toTensorVector();
  std::ranges::transform(tensors, tensors.begin(), replace);
  value = tensors;
}

std::vector<at::Tensor> tensors_among(std::span<const c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for_each_tensor(values, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

}  // namespace

Routes::Memory* Routes::memory_of(const at::Tensor& tensor) {
  if (!has_plain_storage(tensor) || !tensor.is_floating_point()) return nullptr;
  Memory& memory = memories_[tensor.storage().unsafeGetStorageImpl()];
  memory.any = tensor;
  if (carries_gradient(tensor) && at::has_internal_overlap(tensor) != at::MemOverlap::Yes &&
      (!memory.with_gradient.defined() || tensor.numel() > memory.with_gradient.numel())) {
    memory.with_gradient = tensor;
  }
  return &memory;
}

// Undefined if no gradient lies behind it.
at::Tensor Routes::route_of(const at::Tensor& tensor) {
  const Memory* memory = memory_of(tensor);
  if (carries_gradient(tensor) && (memory == nullptr || !memory->is_joined)) return tensor;
  if (memory == nullptr || (!memory->route.defined() && !memory->with_gradient.defined()))
    return {};
  const at::AutoGradMode records(true);
  return whole_route(memory->route, memory->with_gradient, tensor)
      .index_select(0, offsets_of(tensor))
      .view(tensor.sizes());
}

at::Tensor Routes::live(const at::Tensor& tensor) {
  const at::Tensor route = route_of(tensor);
  return !route.defined() || route.is_same(tensor) ? tensor : with_values(route, tensor);
}

at::Tensor Routes::joined(const at::Tensor& tensor) {
  const Memory* memory = memory_of(tensor);
  return memory != nullptr && memory->is_joined ? live(tensor) : tensor;
}

Routes::Memory* Routes::write(const at::Tensor& target, const at::Tensor& route) {
  Memory* memory = memory_of(target);
  if (memory == nullptr || route.numel() != target.numel()) return nullptr;
  const at::AutoGradMode records(true);
  memory->route = whole_route(memory->route, memory->with_gradient, target)
                      .index_copy(0, offsets_of(target), route.reshape(-1).to(target.dtype()));
  return memory;
}

void Routes::join(const Call& call, bool keeps_own) {
  const bool was_recording = at::GradMode::is_enabled();
  const at::AutoGradMode records(true);
  std::vector<at::Tensor> inputs;
  for (const at::Tensor& input : call.inputs) {
    const at::Tensor route = route_of(input);
    inputs.push_back(route.defined() ? route : at::zeros_like(input));
  }
  const std::vector<at::Tensor> routes = routes_through(call, inputs, keeps_own);
  for (std::size_t i = 0; i < routes.size(); ++i) {
    if (Memory* memory = write(call.outputs[i], routes[i])) {
      memory->is_joined = true;
      memory->crosses_no_grad = !was_recording;
    }
  }
}

// To autograd, a call in place is no op at all.
void Routes::overwrite_outputs(const Call& call) {
  for (const at::Tensor& output : call.outputs) {
    const Memory* memory = memory_of(output);
    const auto holds_input = [&](const at::Tensor& input) { return input.is_set_to(output); };
    if (memory == nullptr || !memory->route.defined() ||
        std::ranges::any_of(call.inputs, holds_input)) {
      continue;
    }
    write(output, at::zeros_like(output));
  }
}

// The op runs as it is written, and again where autograd sees it.
void Routes::run_with_twin(TappedOp& op, bool is_joined) {
  const bool was_recording = at::GradMode::is_enabled();
  const std::vector<bool>& writes = traits_of(op.handle()).writes;
  const std::vector<at::Tensor> arguments = tensors_among(op.arguments());
  torch::jit::Stack twin(op.arguments().begin(), op.arguments().end());
  std::vector<at::Tensor> targets;
  std::vector<at::Tensor> routes;
  for (std::size_t i = 0; i < twin.size(); ++i) {
    const at::AutoGradMode records(true);
    replace_tensors(twin[i], [&](const at::Tensor& tensor) {
      if (i >= writes.size() || !writes[i]) return live(tensor);
      targets.push_back(tensor);
      return routes.emplace_back(live(tensor).clone());
    });
  }
  op.run();
  const std::vector<at::Tensor> results = tensors_among(op.results());
  const auto is_view = [&](const at::Tensor& result) {
    return has_plain_storage(result) && std::ranges::any_of(arguments, [&](const at::Tensor& each) {
             return has_plain_storage(each) && each.is_alias_of(result);
           });
  };
  if (targets.empty() && std::ranges::all_of(results, is_view)) return;
  const at::AutoGradMode records(true);
  op.handle().callBoxed(twin);
  if (targets.empty()) {
    targets = results;
    routes = tensors_among(twin);
  }
  for (std::size_t i = 0; i < std::min(targets.size(), routes.size()); ++i) {
    if (Memory* memory = write(targets[i], routes[i]); memory != nullptr && is_joined) {
      memory->is_joined = true;
      memory->crosses_no_grad = !was_recording;
    }
  }
}

void Routes::follow(TappedOp& op, bool joins) {
  const bool records = at::GradMode::is_enabled();
  const OpTraits::Kind kind = traits_of(op.handle()).kind;
  const bool is_mutable = op.handle().schema().is_mutable();
  const bool creates = kind == OpTraits::Kind::creates && !is_mutable;
  bool is_joined = false;
  bool has_hidden_gradient = false;
  const std::vector<at::Tensor> arguments = tensors_among(op.arguments());
  for (const at::Tensor& tensor : arguments) {
    const Memory* memory = memory_of(tensor);
    if (memory == nullptr) continue;
    is_joined |=
        memory->is_joined && (records || memory->crosses_no_grad || in_forward_of_autograd_class());
    has_hidden_gradient |= memory->route.defined() || (memory->with_gradient.defined() &&
                                                       !(records && carries_gradient(tensor)));
  }
  if (op.name() == "detach" && is_joined && records && !joins) {
    op.run();
    if (passes_later_stops_) return;
    // A stop behind the join is still the code's own.
    op.results().front() = op.results().front().toTensor().clone();
    write(op.results().front().toTensor(), live(arguments.front()));
  } else if (is_joined && passes_later_stops_ && records && !creates && !op.draws()) {
    run_with_twin(op, true);
  } else if (is_joined && records && !is_mutable && kind != OpTraits::Kind::untouched && !creates) {
    for (c10::IValue& argument : op.arguments()) {
      replace_tensors(argument, [&](const at::Tensor& tensor) { return joined(tensor); });
    }
    op.run();
  } else if (creates || op.draws() || !(has_hidden_gradient || joins)) {
    op.run();
  } else {
    run_with_twin(op, is_joined || joins);
  }
  if (joins && !is_mutable) join_result(op, records);
  for_each_tensor(op.results(), [&](const at::Tensor& result) { know(result); });
}

void Routes::join_result(TappedOp& op, bool records) {
  if (op.results().empty() || !op.results().front().isTensor()) return;
  // A copy, since a view shares its storage with other reads that are meant to stop.
  const at::Tensor route = live(op.results().front().toTensor());
  const at::Tensor copy = route.detach().clone();
  if (Memory* memory = write(copy, route)) {
    memory->is_joined = true;
    memory->crosses_no_grad = !records;
    op.results().front() = records && !passes_later_stops_ ? route : copy;
  }
}

}  // namespace rankcheck
