#include "harness/world/tensors.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "harness/taps/tap.h"

namespace rankcheck {
namespace {

constexpr std::array kScalarTypes{at::kDouble, at::kFloat, at::kHalf, at::kBFloat16};

std::vector<std::int64_t> strides_for(const std::vector<std::int64_t>& shape, Layout layout) {
  std::vector<std::size_t> fastest_first(shape.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (layout == Layout::transposed) std::ranges::reverse(fastest_first);
  if (layout == Layout::channels_last && shape.size() > 2) {
    std::rotate(fastest_first.begin(), fastest_first.end() - 2, fastest_first.end() - 1);
  }
  std::vector<std::int64_t> strides(shape.size());
  std::int64_t stride = 1;
  if (layout == Layout::sliced) stride = 2;
  for (const std::size_t axis : fastest_first) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
    // A gap after each innermost run, so that no single stride describes the whole.
    if (layout == Layout::sliced && axis == fastest_first.front()) ++stride;
  }
  return strides;
}

// The strides of axes of size 1 mean nothing, yet PyTorch's CPU batch norm misreads a gradient that
// is channels-last in memory unless they are the usual ones. That is no fault of a subject.
Layout by_usual_name(const std::vector<std::int64_t>& shape, Layout layout) {
  if (layout != Layout::transposed) return layout;
  const std::vector<std::int64_t> transposed = strides_for(shape, layout);
  const std::vector<std::int64_t> channels_last = strides_for(shape, Layout::channels_last);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && transposed[axis] != channels_last[axis]) return layout;
  }
  return Layout::channels_last;
}

at::Tensor view_of(const Array& array) {
  if (array.data.empty()) return at::empty(array.shape, at::kDouble);
  return at::from_blob(const_cast<double*>(array.data.data()), array.shape, at::kDouble);
}

}  // namespace

PlainOps::PlainOps()
    : guard_(c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset |
             c10::DispatchKeySet(kTapKey)) {}

at::ScalarType scalar_type_of(Dtype dtype) {
  return kScalarTypes.at(static_cast<std::size_t>(dtype));
}

std::optional<Dtype> dtype_of(at::ScalarType type) {
  const auto index = std::ranges::find(kScalarTypes, type) - kScalarTypes.begin();
  if (index == std::ssize(kScalarTypes)) return std::nullopt;
  return static_cast<Dtype>(index);
}

Array to_array(const at::Tensor& tensor) {
  const PlainOps plain;
  // Any op makes a lazy tensor, as a functional collective returns, wait and give a plain one.
  const at::Tensor ready = tensor.key_set().has(c10::DispatchKey::Python) ? tensor.clone() : tensor;
  const at::Tensor dense = ready.is_sparse() ? ready.to_dense() : ready;
  const at::Tensor values = dense.to(at::kCPU, at::kDouble).contiguous();
  Array array{.shape = values.sizes().vec()};
  if (values.numel() > 0) {
    const auto* first = values.const_data_ptr<double>();
    array.data.assign(first, first + values.numel());
  }
  return array;
}

at::Tensor to_tensor(const Array& array, at::ScalarType type, Layout layout, at::Device device) {
  const PlainOps plain;
  if (layout == Layout::broadcast) {
    return view_of(array).narrow(-1, 0, 1).to(device, type, false, true).expand(array.shape);
  }
  return at::empty_strided(array.shape,
                           strides_for(array.shape, by_usual_name(array.shape, layout)),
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
