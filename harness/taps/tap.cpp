#include "harness/taps/tap.h"

#include <torch/library.h>

namespace rankcheck {
namespace {

template <c10::DispatchKey kKey>
thread_local Tap* current_tap = nullptr;

template <c10::DispatchKey kKey>
void tap_fallback(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard untapped(kKey);
  TappedOp op(handle, keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), *stack);
  if (current_tap<kKey> == nullptr) {
    op.run();
  } else {
    current_tap<kKey>->on_op(op);
  }
}

// The fallback is registered on first use, so that merely loading rankcheck changes nothing.
template <c10::DispatchKey kKey>
void install(Tap* tap) {
  [[maybe_unused]] static const torch::Library* const library = [] {
    auto* made = new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    made->fallback(torch::CppFunction::makeFromBoxedFunction<&tap_fallback<kKey>>());
    return made;
  }();
  current_tap<kKey> = tap;
}

}  // namespace

TapScope::TapScope(Tap* tap, c10::DispatchKey key) {
  if (tap == nullptr) return;
  (key == kTapKey ? install<kTapKey> : install<kInstrumentKey>)(tap);
  guard_.emplace(key);
}

}  // namespace rankcheck
