#include "reference/contrastive.h"

namespace rankcheck::reference {
namespace {

at::Tensor clip(const Rank& batch) {
  const at::Tensor logits =
      batch.tensor("scale") * batch.tensor("image").mm(batch.tensor("text").t());
  return (cross_entropy_on_diagonal(logits) + cross_entropy_on_diagonal(logits.t())) / 2;
}

const bool kClipRegistered = register_family({
    .name = "clip",
    .signature = {.inputs = {embeddings("image"), embeddings("text"), logit_scale()},
                  .contrastive = true},
    .reference = stateless(clip),
});

}  // namespace
}  // namespace rankcheck::reference
