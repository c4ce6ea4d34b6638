#include "harness/taps/tap.h"

#include <torch/library.h>

namespace rankcheck {
namespace {

thread_local Tap* current_tap = nullptr;

void tap_fallback(const c10::OperatorHandle& handle, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard untapped(kTapKey);
  TappedOp op(handle, keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kTapKey), *stack);
  if (current_tap == nullptr) {
    op.run();
  } else {
    current_tap->on_op(op);
  }
}

// On first use, so that merely loading rankcheck leaves the dispatcher as it was.
void register_fallback() {
  [[maybe_unused]] static const torch::Library* const library = [] {
    auto* made = new torch::Library(torch::Library::IMPL, "_", kTapKey, __FILE__, __LINE__);
    made->fallback(torch::CppFunction::makeFromBoxedFunction<&tap_fallback>());
    return made;
  }();
}

}  // namespace

TapScope::TapScope(Tap* tap) {
  current_tap = tap;
  if (tap == nullptr) return;
  register_fallback();
  guard_.emplace(kTapKey);
}

}  // namespace rankcheck
