#include "rankcheck/subject.h"

namespace rankcheck::reference {
namespace {

// Each token goes to its likeliest expert. The balance loss is Switch Transformer's.
NamedTensors mixture_of_experts(const Rank& whole) {
  const at::Tensor& x = whole.tensor("x");
  const at::Tensor scores = at::linear(x, whole.tensor("router"));
  const at::Tensor likelihoods = scores.softmax(1);
  const at::Tensor chosen = scores.argmax(1);
  const at::Tensor results =
      whole.tensor("experts").index_select(0, chosen).bmm(x.unsqueeze(2)).squeeze(2).tanh();
  const at::Tensor shares = at::one_hot(chosen, whole.dim("e")).to(x.dtype()).mean(0);
  return {{"task", (results * likelihoods.gather(1, chosen.unsqueeze(1))).square().mean()},
          {"balance", shares.dot(likelihoods.mean(0)) * whole.dim("e")}};
}

const bool kExpertsRegistered = register_family({
    .name = "experts",
    .signature = {.inputs = {tensor("x", "n/dp,ep d"), tensor("router", "e d"),
                             tensor("experts", "e/ep d d")},
                  .dims = {{"n", whole_between(1, 64)},
                           {"e", whole_between(1, 32)},
                           {"d", whole_between(1, 16)}},
                  .averaged = std::vector<std::string>{"dp", "ep"}},
    .reference = stateless(mixture_of_experts),
});

}  // namespace
}  // namespace rankcheck::reference
