#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <optional>

#include "rankcheck/result.h"

namespace rankcheck {

// While one lives, the thread's ops bypass autograd, version counters, autocast and the taps, as a
// backend's raw reads and writes do.
class PlainOps {
 public:
  PlainOps();

 private:
  c10::impl::ExcludeDispatchKeyGuard guard_;
};

at::ScalarType scalar_type_of(Dtype dtype);
// Empty for a type that is none of the four.
std::optional<Dtype> dtype_of(at::ScalarType type);

// float32, float16 or bfloat16.
inline bool is_narrow(at::ScalarType type) {
  return type == at::kFloat || type == at::kHalf || type == at::kBFloat16;
}
// Whether its elements lie in a storage of its own kind, where they can be read and written.
bool has_plain_storage(const at::Tensor& tensor);

Array to_array(const at::Tensor& tensor);
// A new tensor that owns its memory.
at::Tensor to_tensor(const Array& array, at::ScalarType type, Layout layout = Layout::contiguous,
                     at::Device device = at::kCPU);
// Overwrites a tensor of the same shape, unseen by autograd.
void assign(const at::Tensor& tensor, const Array& array);

}  // namespace rankcheck
