#include "harness/taps/tap.h"

#include <utility>

#include "harness/taps/dispatch_key.h"

namespace rankcheck {
namespace {

template <c10::DispatchKey kKey>
thread_local Tap* current_tap = nullptr;

template <c10::DispatchKey kKey>
bool pass_to_tap(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                 torch::jit::Stack& stack) {
  if (current_tap<kKey> == nullptr) return false;
  const c10::impl::ExcludeDispatchKeyGuard untapped(kKey);
  TappedOp op(handle, keys, stack);
  current_tap<kKey>->on_op(op);
  return true;
}

// The key is claimed on first use, so that merely loading rankcheck changes nothing.
template <c10::DispatchKey kKey>
Tap*& place_of_tap() {
  static ClaimedKey& claimed = *new ClaimedKey(kKey, pass_to_tap<kKey>);
  claimed.catch_up();
  return current_tap<kKey>;
}

}  // namespace

TapScope::TapScope(Tap* tap, c10::DispatchKey key) {
  if (tap == nullptr) return;
  place_ = key == kTapKey ? &place_of_tap<kTapKey>() : &place_of_tap<kInstrumentKey>();
  outer_ = std::exchange(*place_, tap);
  guard_.emplace(key);
}

TapScope::~TapScope() {
  if (place_ != nullptr) *place_ = outer_;
}

}  // namespace rankcheck
