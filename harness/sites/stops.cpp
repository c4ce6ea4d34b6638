#include "harness/sites/stops.h"

#include <ATen/ATen.h>
#include <c10/core/AutogradState.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>

#include "harness/base/text.h"
#include "harness/calls/rank_context.h"
#include "harness/taps/op_traits.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/subject.h"

namespace rankcheck {
namespace {

bool copies_values(std::string_view op) {
  static const std::set<std::string_view> names{"clone",   "contiguous", "to",     "_to_copy",
                                                "reshape", "flatten",    "cat",    "stack",
                                                "copy_",   "pad",        "type_as"};
  return names.contains(op);
}

bool any_requires_grad(std::span<const c10::IValue> values) {
  bool found = false;
  for_each_tensor(values, [&](const at::Tensor& tensor) { found |= tensor.requires_grad(); });
  return found;
}

}  // namespace

void StopTap::Contents::add(const Contents& source, bool is_copy) {
  stops.insert(source.stops.begin(), source.stops.end());
  remote_stops.insert(source.remote_stops.begin(), source.remote_stops.end());
  sent_stops.insert(source.sent_stops.begin(), source.sent_stops.end());
  if (is_copy) {
    copied_stops.insert(source.copied_stops.begin(), source.copied_stops.end());
  } else {
    copied_stops.clear();
  }
}

StopTap::Contents* StopTap::contents_of(const at::Tensor& tensor) {
  if (!has_plain_storage(tensor) || !tensor.is_floating_point()) return nullptr;
  Contents& contents = storages_[tensor.storage().unsafeGetStorageImpl()];
  if (std::ranges::none_of(contents.tensors, [&](const auto& t) { return t.is_same(tensor); })) {
    contents.tensors.push_back(tensor);
  }
  return &contents;
}

void StopTap::know(const at::Tensor& tensor) {
  contents_of(tensor);
}

// `.data` shares the storage, and no op shows it being taken.
bool StopTap::has_gradient_behind(const at::Tensor& tensor) {
  const Contents* contents = contents_of(tensor);
  return contents != nullptr && std::ranges::any_of(contents->tensors, &at::Tensor::requires_grad);
}

bool StopTap::is_inside_declared(const TappedOp& op, std::string& function) {
  if (RankHost* host = RankContext::current().host) {
    auto [name, is_declared] = host->enclosing_function(declared_);
    function = std::move(name);
    return is_declared;
  }
  const CallSite* marked = CallSite::innermost();
  const std::string whole = marked != nullptr
                                ? marked->location().function_name()
                                : SiteFinder(true).find(op).value_or(Site()).function.value_or("");
  return std::ranges::any_of(declared_, [&](const std::string& name) {
    return whole.find(name + "(") != std::string::npos || whole.ends_with(name);
  });
}

void StopTap::describe(Stop& stop, const TappedOp& op) {
  if (!places_.contains(stop.site)) {
    places_[stop.site] = SiteFinder(true).find(op).value_or(Site()).place;
  }
  stop.place = places_[stop.site];
  stop.is_declared = is_inside_declared(op, stop.function);
}

// Tracing and holding both give a copy, so that both count the same reads.
at::Tensor StopTap::stopped(const at::Tensor& tensor, const TappedOp& op) {
  const int number = static_cast<int>(stops_.size());
  Stop& stop = stops_.emplace_back(Stop{.number = number});
  const PlainOps plain;
  at::Tensor copy = tensor.clone();
  if (held_ == nullptr) {
    stop.site = SiteFinder(false).find(op).value_or(Site()).key;
    stop.value = to_array(copy);
    describe(stop, op);
    if (Contents* contents = contents_of(copy)) contents->stops = contents->copied_stops = {number};
  } else if (const auto value = held_->find(number);
             value != held_->end() && copy.sizes() == value->second.shape) {
    assign(copy, value->second);
  }
  return copy;
}

void StopTap::stop_reads(c10::IValue& argument, const TappedOp& op, bool carries_gradient) {
  const auto read = [&](const at::Tensor& tensor) {
    const bool stops = has_gradient_behind(tensor) && !(carries_gradient && tensor.requires_grad());
    return stops ? stopped(tensor, op) : tensor;
  };
  if (argument.isTensor()) argument = read(argument.toTensor());
  if (!argument.isTensorList()) return;
  std::vector<at::Tensor> tensors = argument.toTensorVector();
  std::ranges::transform(tensors, tensors.begin(), read);
  argument = tensors;
}

StopTap::Contents StopTap::sources_of(std::span<const c10::IValue> values) {
  Contents all;
  for_each_tensor(values, [&](const at::Tensor& tensor) {
    if (const Contents* contents = contents_of(tensor)) all.add(*contents, /*is_copy=*/true);
  });
  return all;
}

void StopTap::leave_torch(const Contents& sources) {
  for (const int number : sources.stops) stops_[number].leaves_torch = true;
  for (const int number : sources.remote_stops) stops_[number].feeds_collective = true;
}

// A collective whose result only fills a queue or a log costs this step no gradient.
void StopTap::use_remotely(const Contents& sources) {
  for (const int number : sources.remote_stops) stops_[number].feeds_collective = true;
  for (const int number : sources.sent_stops) stops_[number].is_sent = true;
}

// A result that shares its source's storage is caught when it is read. But `to` and `reshape` may
// copy, and what `detach` gives may be read by NumPy, as `tolist` reads that of `resolve_neg`.
void StopTap::on_view(TappedOp& op, bool can_stop) {
  const bool has_source = !op.arguments().empty() && op.arguments().front().isTensor();
  const at::Tensor source = has_source ? op.arguments().front().toTensor() : at::Tensor();
  op.run();
  for_each_tensor(op.results(), [&](const at::Tensor& result) { know(result); });
  if (contents_of(source) == nullptr || op.results().size() != 1 || !op.results()[0].isTensor()) {
    return;
  }
  const at::Tensor result = op.results().front().toTensor();
  Contents* contents = contents_of(result);
  if (contents == nullptr) return;
  const bool is_copy = !result.is_alias_of(source);
  const bool is_read_outside = op.name() == "resolve_neg";
  if (is_copy) contents->add(*contents_of(source), /*is_copy=*/true);
  if (can_stop && has_gradient_behind(source) &&
      (op.name() == "detach" || is_read_outside || (is_copy && !result.requires_grad()))) {
    op.results().front() = stopped(result, op);
  }
  if (is_read_outside) leave_torch(sources_of(op.results()));
}

// What has left PyTorch comes back in a pickle, or as the same number.
void StopTap::add_what_has_come_back(const at::Tensor& sent, Contents& sources) {
  constexpr double kFloat32Rounding = 0x1p-23;
  for (Stop& stop : stops_) {
    if (!stop.leaves_torch || sent.scalar_type() != at::kByte) continue;
    stop.feeds_collective = true;
    sources.stops.insert(stop.number);
  }
  if (numbers_outside_.empty() || !sent.is_floating_point()) return;
  for (const double element : to_array(sent).data) {
    for (const auto& [number, stops] : numbers_outside_) {
      if (std::abs(element - number) > kFloat32Rounding * std::abs(number)) continue;
      sources.stops.insert(stops.begin(), stops.end());
    }
  }
}

void StopTap::on_collective(TappedOp& op, bool can_stop) {
  const std::vector<c10::Argument>& parameters = op.handle().schema().arguments();
  std::vector<c10::IValue> sent;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const std::string& name = parameters[i].name();
    if (name.starts_with("output")) continue;
    if (can_stop && name.starts_with("input") && op.handle().schema().name().starts_with("c10d")) {
      stop_reads(op.arguments()[i], op, /*carries_gradient=*/false);
    }
    sent.push_back(op.arguments()[i]);
  }
  Contents sources = sources_of(sent);
  for_each_tensor(sent, [&](const at::Tensor& tensor) { add_what_has_come_back(tensor, sources); });
  std::string function;
  const bool is_declared = !sources.stops.empty() && is_inside_declared(op, function);
  for (const int number : sources.stops) {
    Stop& stop = stops_[number];
    stop.is_declared |= is_declared;
    if (stop.function.empty()) stop.function = function;
  }
  sources.remote_stops.merge(sources.stops);
  sources.sent_stops.merge(sources.copied_stops);
  const auto receive = [&](const at::Tensor& written) {
    Contents* contents = contents_of(written);
    if (contents == nullptr) return;
    contents->stops = contents->copied_stops = {};
    contents->add({.remote_stops = sources.remote_stops, .sent_stops = sources.sent_stops}, false);
  };
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].name().starts_with("input")) {
      for_each_tensor(op.arguments().subspan(i, 1), receive);
    }
  }
  op.run();
  for_each_tensor(op.results(), receive);
}

void StopTap::on_computation(TappedOp& op, bool can_stop) {
  const OpTraits& traits = traits_of(op.handle());
  const bool gives_number = op.name() == "item" || op.name() == "_local_scalar_dense";
  const bool carries_gradient = c10::GradMode::is_enabled() && !gives_number;
  at::Tensor changed;  // In place, behind autograd's back.
  for (std::size_t i = 0; can_stop && i < traits.writes.size(); ++i) {
    c10::IValue& argument = op.arguments()[i];
    if (!traits.writes[i]) {
      stop_reads(argument, op, carries_gradient);
    } else if (i == 0 && argument.isTensor() && has_gradient_behind(argument.toTensor()) &&
               !(carries_gradient && argument.toTensor().requires_grad())) {
      changed = argument.toTensor();
    }
  }
  const Array before = changed.defined() ? to_array(changed) : Array();
  const Contents sources = sources_of(op.arguments());
  op.run();
  if (changed.defined() && changed.sizes() == before.shape) {
    const PlainOps plain;
    const at::Tensor start = to_tensor(before, at::kDouble, Layout::contiguous, changed.device());
    const at::Tensor change = stopped(changed - start, op);
    stops_.back().is_used_locally = true;
    if (held_ != nullptr && held_->contains(stops_.back().number)) changed.copy_(start + change);
  }
  if (gives_number && op.results().front().isDouble()) {
    leave_torch(sources);
    numbers_outside_.emplace_back(op.results().front().toDouble(), sources.stops);
  }
  const bool is_differentiable = any_requires_grad(op.results()) && carries_gradient;
  for (const int number : sources.stops) stops_[number].is_used_locally |= is_differentiable;
  if (is_differentiable) use_remotely(sources);
  for_each_tensor(op.results(), [&](const at::Tensor& result) {
    Contents* contents = contents_of(result);
    if (contents != nullptr && !is_differentiable) contents->add(sources, copies_values(op.name()));
  });
}

void StopTap::on_op(TappedOp& op) {
  const OpTraits::Kind kind = traits_of(op.handle()).kind;
  if (in_backward() || (kind == OpTraits::Kind::creates && !op.handle().schema().is_mutable())) {
    op.run();
    return;
  }
  // Once an optimizer has the gradients, none is left to stop.
  const OptimizerWatch* optimizers = RankContext::current().optimizer_watch;
  const bool can_stop =
      !in_forward_of_autograd_class() && (optimizers == nullptr || !optimizers->has_stepped());
  if (op.is_collective()) {
    on_collective(op, can_stop);
  } else if (kind == OpTraits::Kind::untouched) {
    on_view(op, can_stop);
  } else {
    on_computation(op, can_stop);
  }
}

}  // namespace rankcheck
