#include "harness/taps/watch.h"

#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

class WatchTap final : public Tap {
 public:
  explicit WatchTap(OpSummary& ops) : ops_(ops) {}

  void on_op(TappedOp& op) override {
    note(op.arguments());
    op.run();
    note(op.results());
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

}  // namespace

std::unique_ptr<Tap> make_watch_tap(OpSummary& ops) {
  return std::make_unique<WatchTap>(ops);
}

}  // namespace rankcheck
