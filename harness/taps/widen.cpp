#include "harness/taps/widen.h"

#include <utility>

#include "harness/taps/op_traits.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

bool is_narrow(at::ScalarType type) {
  return dtype_of(type).value_or(Dtype::float64) != Dtype::float64;
}

bool is_dtype_argument(const c10::Argument& argument) {
  const c10::TypePtr& type = argument.real_type();
  const auto optional = type->cast<c10::OptionalType>();
  return (optional ? optional->getElementType() : type)->kind() == c10::TypeKind::ScalarTypeType;
}

void widen_tensor(c10::IValue& value) {
  if (!value.isTensor() || !value.toTensor().defined()) return;
  const PlainOps plain;
  if (is_narrow(value.toTensor().scalar_type())) value = value.toTensor().to(at::kDouble);
}

class WideningTap final : public Tap {
 public:
  explicit WideningTap(std::unique_ptr<Tap> inner) : inner_(std::move(inner)) {}

  void on_op(TappedOp& op) override {
    const c10::FunctionSchema& schema = op.handle().schema();
    const bool makes_new_tensors =
        traits_of(op.handle()).kind != OpTraits::Kind::untouched && !schema.is_mutable();
    for (std::size_t i = 0; makes_new_tensors && i < schema.arguments().size(); ++i) {
      c10::IValue& value = op.arguments()[i];
      widen_tensor(value);
      if (value.isInt() && is_dtype_argument(schema.arguments()[i]) &&
          is_narrow(value.toScalarType())) {
        value = at::kDouble;
      }
    }
    if (inner_) {
      inner_->on_op(op);
    } else {
      op.run();
    }
    if (makes_new_tensors) std::ranges::for_each(op.results(), widen_tensor);
  }

 private:
  std::unique_ptr<Tap> inner_;
};

}  // namespace

std::unique_ptr<Tap> make_widening_tap(std::unique_ptr<Tap> inner) {
  return std::make_unique<WideningTap>(std::move(inner));
}

}  // namespace rankcheck
