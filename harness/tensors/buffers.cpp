#include "harness/tensors/buffers.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ops/as_strided_native.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <span>

namespace rankcheck {
namespace {

bool are_alike(const at::Tensor& a, const at::Tensor& b) {
  return is_ordinary(a) && is_ordinary(b) && a.dtype() == b.dtype() && a.numel() == b.numel();
}

at::Tensor shaped_as(const at::Tensor& data, const at::Tensor& model) {
  return data.sizes() == model.sizes() ? data : data.reshape(model.sizes());
}

// Calls `visit` with the numbers of an ordinary float64 or float32 tensor, and else returns false.
template <typename Visit>
bool visit_numbers(const at::Tensor& tensor, const Visit& visit) {
  if (!is_ordinary(tensor)) return false;
  const auto size = static_cast<std::size_t>(tensor.numel());
  if (tensor.scalar_type() == at::kDouble) {
    visit(std::span(tensor.mutable_data_ptr<double>(), size));
  } else if (tensor.scalar_type() == at::kFloat) {
    visit(std::span(tensor.mutable_data_ptr<float>(), size));
  } else {
    return false;
  }
  return true;
}

}  // namespace

bool is_ordinary(const at::Tensor& tensor) {
  constexpr c10::DispatchKeySet kUsual({c10::DispatchKey::CPU, c10::DispatchKey::ADInplaceOrView,
                                        c10::DispatchKey::AutogradCPU,
                                        c10::DispatchKey::AutocastCPU});
  return tensor.key_set() == kUsual && tensor.is_contiguous();
}

at::Tensor contiguous_copy(const at::Tensor& source) {
  if (!is_ordinary(source)) return source.clone(at::MemoryFormat::Contiguous);
  at::Tensor copy(at::detail::empty_cpu(source.sizes(), source.scalar_type()));
  copy_into(copy, source);
  return copy;
}

void copy_into(const at::Tensor& target, const at::Tensor& source) {
  if (are_alike(target, source)) {
    std::copy_n(static_cast<const std::byte*>(source.const_data_ptr()), source.nbytes(),
                static_cast<std::byte*>(target.mutable_data_ptr()));
  } else {
    target.copy_(shaped_as(source, target));
  }
}

void add_into(const at::Tensor& total, const at::Tensor& term) {
  const auto add = [&]<typename Number>(std::span<Number> sums) {
    std::transform(sums.begin(), sums.end(), static_cast<const Number*>(term.const_data_ptr()),
                   sums.begin(), std::plus());
  };
  if (!are_alike(total, term) || !visit_numbers(total, add)) total.add_(shaped_as(term, total));
}

void poison(const at::Tensor& buffer) {
  const auto fill = []<typename Number>(std::span<Number> numbers) {
    std::ranges::fill(numbers, std::numeric_limits<Number>::quiet_NaN());
  };
  if (buffer.is_floating_point()) {
    if (!visit_numbers(buffer, fill)) buffer.fill_(std::numeric_limits<double>::quiet_NaN());
  } else if (buffer.scalar_type() == at::kLong || buffer.scalar_type() == at::kInt) {
    buffer.fill_(-1);
  }
}

std::vector<at::Tensor> split_rows(const at::Tensor& whole, int count) {
  if (!is_ordinary(whole)) return whole.tensor_split(count);
  at::DimVector sizes(whole.sizes());
  sizes.front() /= count;
  std::vector<at::Tensor> pieces;
  pieces.reserve(count);
  for (int piece = 0; piece < count; ++piece) {
    pieces.push_back(at::native::as_strided_tensorimpl(
        whole, sizes, whole.strides(), whole.storage_offset() + (piece * (whole.numel() / count))));
  }
  return pieces;
}

}  // namespace rankcheck
