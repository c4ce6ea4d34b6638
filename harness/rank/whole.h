#pragma once

#include <ATen/core/Tensor.h>

#include "rankcheck/array.h"

// Reading and writing tensors that may know their own pieces, as DTensors do.
namespace rankcheck {

// Every rank that holds a piece must call it.
at::Tensor whole_of(const at::Tensor& tensor);
// Each rank takes its own piece of the values.
void assign_whole(const at::Tensor& tensor, const Array& values);
// Whether it may be such a tensor.
bool is_hosted(const at::Tensor& tensor);

// While one lives, calls are the harness's and not the subject's, and no tap sees an op.
class HarnessAtWork {
 public:
  HarnessAtWork();
  ~HarnessAtWork();
  HarnessAtWork(const HarnessAtWork&) = delete;
  HarnessAtWork& operator=(const HarnessAtWork&) = delete;

 private:
  bool was_at_work_;
  c10::impl::ExcludeDispatchKeyGuard untapped_;
};

}  // namespace rankcheck
