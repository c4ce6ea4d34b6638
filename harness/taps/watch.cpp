#include "harness/taps/watch.h"

#include <ATen/autocast_mode.h>

#include "harness/taps/shadows.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

// Attention counts as an op that draws, whatever its rate.
bool has_no_dropout(TappedOp& op) {
  const std::optional<int> rate = op.handle().schema().argumentIndexWithName("dropout_p");
  return rate && op.arguments()[*rate].isDouble() && op.arguments()[*rate].toDouble() == 0;
}

// A float32 scalar that holds a whole number, as Adam's count of steps does, has lost nothing.
bool is_counter(const at::Tensor& tensor) {
  constexpr double kCountsExactly = 1 << 20;
  if (tensor.scalar_type() != at::kFloat || tensor.dim() > 0 || !has_plain_storage(tensor))
    return false;
  const double value = to_array(tensor).data.front();
  return value == std::floor(value) && std::abs(value) < kCountsExactly;
}

bool has_only_counters(std::span<const c10::IValue> values) {
  bool only = true;
  for_each_tensor(values, [&](const at::Tensor& tensor) {
    only = only && (tensor.unsafeGetTensorImpl()->is_wrapped_number() || is_counter(tensor));
  });
  return only;
}

class WatchTap final : public Tap {
 public:
  explicit WatchTap(OpSummary& ops) : ops_(ops) {}

  void on_op(TappedOp& op) override {
    const bool reads_counters = has_only_counters(op.arguments());
    if (!reads_counters) note(op.arguments());
    ops_.draws |= op.draws() && !has_no_dropout(op);
    note_epsilons(op);
    const bool unscales = op.name() == "_amp_foreach_non_finite_check_and_unscale_";
    const at::Tensor found_infinity = unscales ? op.arguments()[1].toTensor() : at::Tensor();
    op.run();
    if (!reads_counters || !has_only_counters(op.results())) note(op.results());
    if (unscales) ops_.overflows_scaler |= to_array(found_infinity).data.front() != 0;
  }

 private:
  void note_epsilons(TappedOp& op) {
    const std::vector<c10::Argument>& arguments = op.handle().schema().arguments();
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (const auto eps = eps_in(op.name(), arguments[i], op.arguments()[i])) {
        ops_.epsilons.insert(*eps);
      }
    }
  }

  void note(std::span<const c10::IValue> values) {
    for_each_tensor(values, [&](const at::Tensor& tensor) {
      const std::optional<Dtype> dtype = dtype_of(tensor.scalar_type());
      if (dtype && !tensor.unsafeGetTensorImpl()->is_wrapped_number()) ops_.dtypes.insert(*dtype);
    });
  }

  OpSummary& ops_;
};

class AutocastWatch final : public Tap {
 public:
  explicit AutocastWatch(OpSummary& ops) : ops_(ops) {}

  void on_op(TappedOp& op) override {
    for (const at::DeviceType device : {at::kCPU, at::kCUDA}) {
      if (!at::autocast::is_autocast_enabled(device)) continue;
      if (const auto dtype = dtype_of(at::autocast::get_autocast_dtype(device))) {
        ops_.autocasts.insert(*dtype);
      }
    }
    op.run();
  }

 private:
  OpSummary& ops_;
};

}  // namespace

std::unique_ptr<Tap> make_autocast_watch(OpSummary& ops) {
  return std::make_unique<AutocastWatch>(ops);
}

std::unique_ptr<Tap> make_watch_tap(OpSummary& ops) {
  return std::make_unique<WatchTap>(ops);
}

}  // namespace rankcheck
