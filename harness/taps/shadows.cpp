#include "harness/taps/shadows.h"

#include <ATen/ATen.h>
#include <ATen/MemoryOverlap.h>

#include "harness/case/precision.h"
#include "harness/taps/op_traits.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

bool has_twin(const at::Tensor& tensor) {
  return has_plain_storage(tensor) && is_narrow(tensor.scalar_type()) && tensor.numel() > 0;
}

at::Tensor whole_storage_of(const at::Tensor& tensor) {
  return at::empty({0}, tensor.options()).set_(tensor.storage());
}

void shrink_eps(c10::IValue& value) {
  constexpr double kNextToNothing = 0x1p-40;
  value = value.isDouble() ? c10::IValue(kNextToNothing * value.toDouble())
                           : c10::IValue(value.toTensor() * kNextToNothing);
}

}  // namespace

std::optional<double> eps_in(std::string_view op, const c10::Argument& argument,
                             const c10::IValue& value) {
  constexpr double kLargestEps = 0.01;
  if (argument.name() != "eps" && !op.starts_with("add") && !op.starts_with("clamp")) return {};
  std::optional<double> number;
  if (value.isDouble()) number = value.toDouble();
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (tensor.defined() && tensor.unsafeGetTensorImpl()->is_wrapped_number() &&
        tensor.scalar_type() == at::kDouble) {
      number = *static_cast<const double*>(tensor.const_data_ptr());
    }
  }
  return number && std::abs(*number) <= kLargestEps ? number : std::nullopt;
}

// What comes from outside the ops, as from torch.tensor, has been rounded already.
at::Tensor Shadows::widened(const at::Tensor& rounded) const {
  at::Tensor wide = rounded.to(at::kDouble);
  if (variation_ == 0) return wide;
  // Just too little to round to another value.
  const double shift = 0.49 * precision_of(dtype_of(rounded.scalar_type()).value()).roundoff;
  constexpr double kScramble = 1e4;
  const at::Tensor moved = wide * (1 + (shift * (wide * (variation_ * kScramble)).sin().sign()));
  return at::where((wide == wide.floor()).logical_or(wide.isinf()), wide, moved);
}

at::Tensor Shadows::unchecked_twin_of(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  auto found = twins_.find(storage.unsafeGetStorageImpl());
  if (found == twins_.end() || found->second.type != tensor.scalar_type() ||
      found->second.elements.numel() != std::int64_t(storage.nbytes() / tensor.itemsize())) {
    if (twins_.size() >= next_sweep_) {
      std::erase_if(twins_, [](const auto& entry) { return entry.second.real.expired(); });
      next_sweep_ += twins_.size();
    }
    Twin twin{storage.getWeakStorageImpl(), tensor.scalar_type(),
              widened(whole_storage_of(tensor))};
    found = twins_.insert_or_assign(storage.unsafeGetStorageImpl(), std::move(twin)).first;
  }
  return found->second.elements.as_strided(tensor.sizes(), tensor.strides(),
                                           tensor.storage_offset());
}

at::Tensor Shadows::of(const at::Tensor& tensor) {
  if (!has_twin(tensor)) return tensor;
  const PlainOps plain;
  at::Tensor twin = unchecked_twin_of(tensor);
  if (!twin.to(tensor.scalar_type()).equal(tensor)) {
    const at::Tensor real = whole_storage_of(tensor);
    const at::Tensor& all = twins_.at(tensor.storage().unsafeGetStorageImpl()).elements;
    all.copy_(at::where(all.to(real.scalar_type()) == real, all, widened(real)));
  }
  return twin;
}

void Shadows::store(const at::Tensor& tensor, const at::Tensor& values) {
  if (!has_plain_storage(tensor) || !values.defined() || tensor.sizes() != values.sizes() ||
      at::has_internal_overlap(tensor) == at::MemOverlap::Yes) {
    return;
  }
  const PlainOps plain;
  if (has_twin(tensor)) unchecked_twin_of(tensor).copy_(values);
  tensor.copy_(values);
}

void Shadows::store_all(c10::IValue& real, const c10::IValue& wide) {
  if (real.isTensor()) {
    store(real.toTensor(), wide.toTensor());
  } else if (real.isTensorList()) {
    for (std::size_t i = 0; i < real.toListRef().size(); ++i) {
      store(real.toListRef()[i].toTensor(), wide.toListRef()[i].toTensor());
    }
  } else {
    real = wide;
  }
}

bool Shadows::widen_arguments(TappedOp& op, torch::jit::Stack& wide) {
  const OpTraits& traits = traits_of(op.handle());
  bool is_any_narrow = false;
  for (std::size_t i = 0; i < traits.writes.size(); ++i) {
    // What is written is a copy, so that the op's own run finds it as it was.
    const auto twin_of = [&](const at::Tensor& tensor, bool widens) {
      is_any_narrow |= has_twin(tensor);
      if (!tensor.defined()) return tensor;
      const bool is_empty = is_narrow(tensor.scalar_type()) && tensor.numel() == 0;
      const at::Tensor twin = !widens ? tensor : is_empty ? tensor.to(at::kDouble) : of(tensor);
      return traits.writes[i] ? twin.clone() : twin;
    };
    const c10::Argument& argument = op.handle().schema().arguments()[i];
    c10::IValue& value = wide.emplace_back(op.arguments()[i]);
    if (value.isTensor()) {
      value = twin_of(value.toTensor(), !traits.is_of_scaler);
    } else if (value.isTensorList()) {
      std::vector<at::Tensor> tensors = value.toTensorVector();
      for (at::Tensor& tensor : tensors) tensor = twin_of(tensor, true);
      value = tensors;
    } else if (names_narrow_dtype(argument, value)) {
      is_any_narrow = true;
      value = at::kDouble;
    }
    if (drops_eps_ && eps_in(op.name(), argument, value)) shrink_eps(value);
  }
  return is_any_narrow;
}

void Shadows::on_op(TappedOp& op) {
  const OpTraits& traits = traits_of(op.handle());
  bool is_plain = traits.kind != OpTraits::Kind::untouched && !op.name().starts_with("resize") &&
                  op.name() != "set_";
  for_each_tensor(op.arguments(), [&](const at::Tensor& tensor) {
    is_plain &= has_plain_storage(tensor) || tensor.unsafeGetTensorImpl()->is_wrapped_number();
  });
  // A second run would draw anew. Attention is tagged as drawing even with its dropout off.
  if (op.draws() && op.name().find("attention") == std::string_view::npos) is_plain = false;
  torch::jit::Stack wide_arguments;
  torch::jit::Stack wide_results;
  try {
    const PlainOps plain;
    is_plain = is_plain && widen_arguments(op, wide_arguments);
    if (is_plain) op.handle().callBoxed(wide_results = wide_arguments);
  } catch (const c10::Error&) {
    is_plain = false;  // It has no float64 kernel, or is about to raise for the subject.
  }
  std::vector<c10::IValue> arguments(op.arguments().begin(), op.arguments().end());
  op.run();
  if (!is_plain) return;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (traits.writes[i] && !arguments[i].isNone()) store_all(arguments[i], wide_arguments[i]);
  }
  for (std::size_t i = 0; i < wide_results.size(); ++i) store_all(op.results()[i], wide_results[i]);
}

}  // namespace rankcheck
