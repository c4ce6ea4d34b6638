#include "harness/taps/watch.h"

#include <ATen/autocast_mode.h>

#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

// Attention counts as an op that draws, whatever its rate.
bool has_no_dropout(TappedOp& op) {
  const std::optional<int> rate = op.handle().schema().argumentIndexWithName("dropout_p");
  return rate && op.arguments()[*rate].isDouble() && op.arguments()[*rate].toDouble() == 0;
}

class WatchTap final : public Tap {
 public:
  explicit WatchTap(OpSummary& ops) : ops_(ops) {}

  void on_op(TappedOp& op) override {
    note(op.arguments());
    ops_.draws |= op.draws() && !has_no_dropout(op);
    const bool unscales = op.name() == "_amp_foreach_non_finite_check_and_unscale_";
    const at::Tensor found_infinity = unscales ? op.arguments()[1].toTensor() : at::Tensor();
    op.run();
    note(op.results());
    if (unscales) ops_.overflows_scaler |= to_array(found_infinity).data.front() != 0;
  }

 private:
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
