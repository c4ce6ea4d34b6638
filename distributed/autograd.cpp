#include "distributed/autograd.h"

#include <torch/csrc/autograd/custom_function.h>

#include <utility>

namespace rankcheck::distributed {
namespace {

struct Rule : torch::CustomClassHolder {
  at::Tensor value;
  std::function<Tensors(const at::Tensor&)> backward;
};

struct RuleFunction : torch::autograd::Function<RuleFunction> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, at::TensorList /*inputs*/,
                            const c10::intrusive_ptr<Rule>& rule) {
    context->saved_data["rule"] = c10::IValue::make_capsule(rule);
    // The rule must not keep the result, whose graph keeps the rule.
    return std::exchange(rule->value, {});
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& upstream) {
    const auto rule =
        c10::static_intrusive_pointer_cast<Rule>(context->saved_data["rule"].toCapsule());
    Tensors gradients = rule->backward(upstream.front());
    gradients.emplace_back();  // For the rule itself.
    return gradients;
  }
};

}  // namespace

at::Tensor with_backward(const Tensors& inputs, const at::Tensor& value,
                         std::function<Tensors(const at::Tensor&)> backward) {
  const auto rule = c10::make_intrusive<Rule>();
  rule->value = value.detach();
  rule->backward = std::move(backward);
  return RuleFunction::apply(at::TensorList(inputs), rule);
}

at::Tensor with_backward(const at::Tensor& input, const at::Tensor& value, Map backward) {
  return with_backward(Tensors{input}, value,
                       [backward = std::move(backward)](const at::Tensor& upstream) {
                         return Tensors{backward(upstream)};
                       });
}

at::Tensor with_gradient_scaled(const at::Tensor& tensor, double factor) {
  return with_backward(tensor, tensor,
                       [factor](const at::Tensor& upstream) { return upstream * factor; });
}

at::Tensor differentiable_sum_over_ranks(const Group& group, const at::Tensor& tensor) {
  return with_backward(tensor, sum_over_ranks(group, tensor), [group](const at::Tensor& upstream) {
    return sum_over_ranks(group, upstream);
  });
}

at::Tensor widened(const at::Tensor& tensor) {
  return tensor.to(at::promote_types(tensor.scalar_type(), at::kFloat));
}

}  // namespace rankcheck::distributed
