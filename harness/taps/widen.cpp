#include "harness/taps/widen.h"

#include <utility>

#include "harness/taps/op_traits.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

bool is_real_tensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() && value.toTensor().is_floating_point();
}

void cast_tensor(c10::IValue& value, at::ScalarType type) {
  const PlainOps plain;
  if (is_real_tensor(value) && value.toTensor().scalar_type() != type) {
    value = value.toTensor().to(type);
  }
}

void widen_tensor(c10::IValue& value) {
  if (is_real_tensor(value) && is_narrow(value.toTensor().scalar_type())) {
    cast_tensor(value, at::kDouble);
  }
}

class WideningTap final : public Tap {
 public:
  void on_op(TappedOp& op) override {
    const c10::FunctionSchema& schema = op.handle().schema();
    const OpTraits& traits = traits_of(op.handle());
    if (traits.kind == OpTraits::Kind::untouched) {
      op.run();
    } else if (traits.is_of_scaler) {
      run_on_float32_scalars(op);
    } else if (schema.is_mutable()) {
      run_in_dtype_of_target(op, traits);
    } else {
      for (std::size_t i = 0; i < schema.arguments().size(); ++i) {
        c10::IValue& value = op.arguments()[i];
        widen_tensor(value);
        if (names_narrow_dtype(schema.arguments()[i], value)) value = at::kDouble;
      }
      op.run();
      std::ranges::for_each(op.results(), widen_tensor);
    }
  }

 private:
  // A tensor that was made before the step is still narrow, and what is written to it no longer is.
  static void run_in_dtype_of_target(TappedOp& op, const OpTraits& traits) {
    const c10::IValue& target = op.arguments().front();
    if (traits.writes.front() && is_real_tensor(target) &&
        is_narrow(target.toTensor().scalar_type())) {
      for (std::size_t i = 1; i < traits.writes.size(); ++i) {
        if (!traits.writes[i]) cast_tensor(op.arguments()[i], target.toTensor().scalar_type());
      }
    }
    op.run();
  }

  // A scale is a power of two, so it loses nothing there.
  static void run_on_float32_scalars(TappedOp& op) {
    std::vector<std::pair<at::Tensor, at::Tensor>> copies;
    for (c10::IValue& value : op.arguments()) {
      if (!is_real_tensor(value)) continue;
      const at::Tensor wide = value.toTensor();
      cast_tensor(value, at::kFloat);
      copies.emplace_back(wide, value.toTensor());
    }
    op.run();
    const PlainOps plain;
    for (const auto& [wide, narrow] : copies) {
      wide.copy_(narrow);
      for (c10::IValue& result : op.results()) {
        if (result.toTensor().is_same(narrow)) result = wide;
      }
    }
  }
};

}  // namespace

std::unique_ptr<Tap> make_widening_tap() {
  return std::make_unique<WideningTap>();
}

}  // namespace rankcheck
