#include "harness/taps/tap.h"

#include <utility>

#include "harness/taps/dispatch_key.h"

namespace rankcheck {
namespace {

template <c10::DispatchKey kKey>
thread_local std::span<Tap* const> current_taps;

template <c10::DispatchKey kKey>
bool pass_to_tap(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                 torch::jit::Stack& stack) {
  if (current_taps<kKey>.empty()) return false;
  // Inside torch.func, tensors are wrappers with no storage. The op comes back here without them.
  if (keys.has(c10::DispatchKey::FuncTorchDynamicLayerBackMode)) return false;
  const c10::impl::ExcludeDispatchKeyGuard untapped(kKey);
  TappedOp(handle, keys, stack, current_taps<kKey>).run();
  return true;
}

// The key is claimed on first use, so that merely loading rankcheck changes nothing.
template <c10::DispatchKey kKey>
std::span<Tap* const>& place_of_tap() {
  static ClaimedKey& claimed = *new ClaimedKey(kKey, pass_to_tap<kKey>);
  claimed.catch_up();
  return current_taps<kKey>;
}

}  // namespace

void TappedOp::run() {
  if (taps_.empty()) {
    op_.redispatchBoxed(keys_, &stack_);
    return;
  }
  std::exchange(taps_, taps_.subspan(1)).front()->on_op(*this);
}

TapScope::TapScope(std::span<Tap* const> taps, c10::DispatchKey key) {
  if (taps.empty()) return;
  place_ = key == kTapKey ? &place_of_tap<kTapKey>() : &place_of_tap<kInstrumentKey>();
  outer_ = std::exchange(*place_, taps);
  guard_.emplace(key);
}

TapScope::~TapScope() {
  if (place_ != nullptr) *place_ = outer_;
}

}  // namespace rankcheck
