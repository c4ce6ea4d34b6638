#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <optional>
#include <span>
#include "harness/tensors/dispatch_keys.h"

namespace rankcheck {

class Tap;

// One op on its way to its kernel, in C++ or Python, forward or backward.
class TappedOp {
 public:
  TappedOp(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack,
           std::span<Tap* const> taps)
      : op_(op), keys_(keys), stack_(stack), taps_(taps) {}

  [[nodiscard]] const c10::OperatorHandle& handle() const { return op_; }
  // Without its namespace.
  [[nodiscard]] std::string_view name() const {
    const std::string_view whole = op_.schema().name();
    return whole.substr(whole.find("::") + 2);
  }
  [[nodiscard]] bool is_collective() const {
    return op_.schema().name().starts_with("c10d") || op_.schema().name().starts_with("_c10d");
  }

  // Valid before run(), and results() after it.
  std::span<c10::IValue> arguments() { return last(op_.schema().arguments().size()); }
  std::span<c10::IValue> results() { return last(op_.schema().returns().size()); }
  // Passes it to the next tap, or else to its kernel.
  void run();
  // In place of run(), for an op with one result.
  void finish_with(c10::IValue result) {
    torch::jit::drop(stack_, op_.schema().arguments().size());
    stack_.push_back(std::move(result));
  }
  [[nodiscard]] bool draws() const { return op_.hasTag(at::Tag::nondeterministic_seeded); }

 private:
  std::span<c10::IValue> last(std::size_t count) { return std::span(stack_).last(count); }

  const c10::OperatorHandle& op_;
  c10::DispatchKeySet keys_;
  torch::jit::Stack& stack_;
  std::span<Tap* const> taps_;  // Those that have yet to see it.
};

// Sees every op of a thread. The ops that it makes itself are not tapped.
class Tap {
 public:
  virtual ~Tap() = default;
  // Must call op.run() or op.finish_with() once.
  virtual void on_op(TappedOp& op) = 0;
};

// Taps the current thread while it lives, the first tap outermost. With none it costs nothing.
class TapScope {
 public:
  explicit TapScope(std::span<Tap* const> taps, c10::DispatchKey key = kTapKey);
  TapScope(const TapScope&) = delete;
  TapScope& operator=(const TapScope&) = delete;
  ~TapScope();

 private:
  std::span<Tap* const>* place_ = nullptr;
  std::span<Tap* const> outer_;
  std::optional<c10::impl::IncludeDispatchKeyGuard> guard_;
};

// Calls `visit` on each defined tensor among the values, those in lists too.
template <typename Visit>
void for_each_tensor(std::span<const c10::IValue> values, const Visit& visit) {
  for (const c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
    if (value.isList()) for_each_tensor(std::span(value.toListRef()), visit);
  }
}

}  // namespace rankcheck
