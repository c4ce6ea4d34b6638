#include "harness/rank/whole.h"

#include "harness/calls/rank_context.h"
#include "harness/tensors/dispatch_keys.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {

HarnessAtWork::HarnessAtWork()
    : was_at_work_(std::exchange(RankContext::current().in_training_loop, true)),
      untapped_(c10::DispatchKeySet({kTapKey, kInstrumentKey})) {}

HarnessAtWork::~HarnessAtWork() {
  RankContext::current().in_training_loop = was_at_work_;
}

bool is_hosted(const at::Tensor& tensor) {
  return tensor.key_set().has(c10::DispatchKey::Python) && RankContext::current().host != nullptr;
}

at::Tensor whole_of(const at::Tensor& tensor) {
  if (!is_hosted(tensor)) return tensor;
  const HarnessAtWork harness;
  return RankContext::current().host->whole_of(tensor);
}

void assign_whole(const at::Tensor& tensor, const Array& values) {
  if (!is_hosted(tensor)) {
    assign(tensor, values);
    return;
  }
  const HarnessAtWork harness;
  RankContext::current().host->assign_whole(
      tensor, to_tensor(values, tensor.scalar_type(), Layout::contiguous, tensor.device()));
}

}  // namespace rankcheck
