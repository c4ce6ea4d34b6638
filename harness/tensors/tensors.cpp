#include "harness/tensors/tensors.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "harness/case/strides.h"
#include "harness/tensors/buffers.h"
#include "harness/tensors/dispatch_keys.h"
#include "harness/tensors/huge_pages.h"

namespace rankcheck {
namespace {

constexpr std::array kScalarTypes{at::kDouble, at::kFloat, at::kHalf, at::kBFloat16};

at::Tensor view_of(const Array& array) {
  if (array.data.empty()) return at::empty(array.shape, at::kDouble);
  return at::from_blob(const_cast<double*>(array.data.data()), array.shape, at::kDouble);
}

template <typename Real>
Array array_of(const at::Tensor& contiguous) {
  if (contiguous.numel() == 0) return {.shape = contiguous.sizes().vec()};
  const auto* first = static_cast<const Real*>(contiguous.const_data_ptr());
  Array array{.shape = contiguous.sizes().vec()};
  array.data.reserve(contiguous.numel());
  advise_huge_pages(array.data.data(), array.data.capacity() * sizeof(double));
  array.data.assign(first, first + contiguous.numel());
  return array;
}

at::Tensor as_contiguous_float64(const at::Tensor& tensor) {
  const PlainOps plain;
  // Any op makes a lazy tensor, as a functional collective returns, wait and give a plain one.
  const at::Tensor ready = tensor.key_set().has(c10::DispatchKey::Python) ? tensor.clone() : tensor;
  const at::Tensor dense = ready.is_sparse() ? ready.to_dense() : ready;
  return dense.to(at::kCPU, at::kDouble).contiguous();
}

}  // namespace

PlainOps::PlainOps()
    : guard_(c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset |
             c10::DispatchKeySet({kTapKey, kInstrumentKey})) {}

at::ScalarType scalar_type_of(Dtype dtype) {
  return kScalarTypes.at(static_cast<std::size_t>(dtype));
}

std::optional<Dtype> dtype_of(at::ScalarType type) {
  const auto index = std::ranges::find(kScalarTypes, type) - kScalarTypes.begin();
  if (index == std::ssize(kScalarTypes)) return std::nullopt;
  return static_cast<Dtype>(index);
}

bool has_plain_storage(const at::Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && tensor.has_storage() &&
         !tensor.is_meta() && !tensor.is_nested() && !tensor.key_set().has_any(c10::python_ks) &&
         !tensor._is_zerotensor() && !tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

Array to_array(const at::Tensor& tensor) {
  if (is_ordinary(tensor) && tensor.scalar_type() == at::kDouble) return array_of<double>(tensor);
  if (is_ordinary(tensor) && tensor.scalar_type() == at::kFloat) return array_of<float>(tensor);
  return array_of<double>(as_contiguous_float64(tensor));
}

at::Tensor to_tensor(const Array& array, at::ScalarType type, Layout layout, at::Device device) {
  if (layout == Layout::contiguous && type == at::kDouble && device.is_cpu()) {
    at::Tensor tensor(at::detail::empty_cpu(array.shape, at::kDouble));
    std::ranges::copy(array.data, tensor.mutable_data_ptr<double>());
    return tensor;
  }
  const PlainOps plain;
  if (layout == Layout::broadcast) {
    return view_of(array).narrow(-1, 0, 1).to(device, type, false, true).expand(array.shape);
  }
  return at::empty_strided(array.shape, strides_of(array.shape, layout),
                           at::device(device).dtype(type))
      .copy_(view_of(array));
}

void assign(const at::Tensor& tensor, const Array& array) {
  const PlainOps plain;
  // An expanded buffer, such as a model's position ids, cannot be written; it is often equal.
  if (!tensor.is_non_overlapping_and_dense() && to_array(tensor) == array) return;
  tensor.copy_(view_of(array));
}

}  // namespace rankcheck
