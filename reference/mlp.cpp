#include "rankcheck/subject.h"

namespace rankcheck::reference {
namespace {

at::Tensor mlp(const Rank& whole) {
  const at::Tensor hidden =
      at::gelu(at::linear(whole.tensor("x"), whole.tensor("up"), whole.tensor("up_bias")));
  return at::linear(hidden, whole.tensor("down"), whole.tensor("down_bias"));
}

const bool kMlpRegistered = register_family({
    .name = "mlp",
    .signature = {.inputs = {tensor("x", "n/dp d"), tensor("up", "h/tp d"),
                             tensor("up_bias", "h/tp"), tensor("down", "d h/tp"),
                             tensor("down_bias", "d")},
                  .result = tensor("output", "n/dp d")},
    .reference = stateless(mlp),
});

// A transformer's second half: a norm, the MLP and a residual.
at::Tensor normed_mlp(const Rank& whole) {
  const at::Tensor& x = whole.tensor("x");
  const at::Tensor normed = x * (x.square().mean(-1, true) + 1e-2).rsqrt() * whole.tensor("gain");
  return x + at::linear(at::gelu(at::linear(normed, whole.tensor("up"))), whole.tensor("down"));
}

const bool kMlpRegisteredWithSequence = register_family({
    .name = "sequence_mlp",
    .signature = {.inputs = {tensor("x", "s/tp n/dp d"), tensor("gain", "d"),
                             tensor("up", "h/tp d"), tensor("down", "d h/tp")},
                  .dims = {{"s", whole_between(1, 32)}},
                  .mesh = {"dp", "tp"},
                  .result = tensor("output", "s/tp n/dp d")},
    .reference = stateless(normed_mlp),
});

}  // namespace
}  // namespace rankcheck::reference
