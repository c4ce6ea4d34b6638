#include "rankcheck/subject.h"

namespace rankcheck::reference {
namespace {

at::Tensor norm_of_all(const Rank& whole) {
  std::vector<at::Tensor> elements;
  elements.reserve(whole.tensors.size());
  for (const auto& [name, gradient] : whole.tensors) elements.push_back(gradient.flatten());
  return at::cat(elements).norm();
}

Input gradient(const std::string& name, const std::string& layout) {
  return tensor(name, layout, {.grad = false});
}

// The inputs are the gradients of a model under FSDP and tensor parallelism.
const bool kGradientNormRegistered = register_family({
    .name = "gradient_norm",
    .signature = {.inputs = {gradient("matrix", "d/fsdp h/tp"), gradient("gain", "d/fsdp"),
                             gradient("scale", "3")},
                  .result = tensor("output", "")},
    .reference = stateless(norm_of_all),
});

}  // namespace
}  // namespace rankcheck::reference
