#include "harness/taps/dispatch_key.h"

#include <memory>
#include <optional>
#include <utility>

namespace rankcheck {
namespace {

class Kernel final : public c10::OperatorKernel {
 public:
  Kernel(c10::DispatchKey key, ClaimedKey::Handler handler,
         std::optional<c10::SafeKernelFunction> displaced)
      : key_(key), handler_(handler), displaced_(std::move(displaced)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const {
    const auto below = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, key_);
    if (handler_(op, below, *stack)) return;
    if (displaced_) {
      displaced_->callBoxed(op, keys, stack);
    } else {
      op.redispatchBoxed(below, stack);
    }
  }

 private:
  c10::DispatchKey key_;
  ClaimedKey::Handler handler_;
  std::optional<c10::SafeKernelFunction> displaced_;
};

// It is called under the dispatcher's lock, so it cannot register a kernel itself.
class OpLister final : public c10::OpRegistrationListener {
 public:
  explicit OpLister(std::vector<c10::OperatorHandle>& ops) : ops_(ops) {}

  void onOperatorRegistered(const c10::OperatorHandle& op) override { ops_.push_back(op); }
  void onOperatorDeregistered(const c10::OperatorHandle& op) override { std::erase(ops_, op); }

 private:
  std::vector<c10::OperatorHandle>& ops_;
};

c10::KernelFunction make_kernel(c10::DispatchKey key, ClaimedKey::Handler handler,
                                std::optional<c10::SafeKernelFunction> displaced = {}) {
  return c10::KernelFunction::makeFromBoxedFunctor(
      std::make_unique<Kernel>(key, handler, std::move(displaced)));
}

}  // namespace

// A key has room for one fallback. Where that is taken, as PyTorch 2.16 takes Fake's, each op gets
// a kernel of its own, which comes first.
ClaimedKey::ClaimedKey(c10::DispatchKey key, Handler handler) : key_(key), handler_(handler) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  registrations_.push_back(
      dispatcher.hasBackendFallbackForDispatchKey(key)
          ? dispatcher.addRegistrationListener(std::make_unique<OpLister>(unclaimed_))
          : dispatcher.registerFallback(key, make_kernel(key, handler), "rankcheck"));
}

void ClaimedKey::catch_up() {
  for (const c10::OperatorHandle& op : std::exchange(unclaimed_, {})) {
    registrations_.push_back(c10::Dispatcher::singleton().registerImpl(
        op.operator_name(), key_,
        make_kernel(key_, handler_, op.getComputedKernelForDispatchKey(key_)), std::nullopt,
        nullptr, "rankcheck"));
  }
}

}  // namespace rankcheck
