#include "reference/contrastive.h"

namespace rankcheck::reference {
namespace {

at::Tensor siglip(const Rank& batch) {
  const at::Tensor logits =
      batch.tensor("scale") * batch.tensor("image").mm(batch.tensor("text").t()) +
      batch.tensor("bias");
  const at::Tensor signs = 2 * at::eye(batch.rows, logits.options()) - 1;
  return -at::log_sigmoid(signs * logits).sum() / batch.rows;
}

const bool kSiglipRegistered = register_family({
    .name = "siglip",
    .signature = {.inputs = {embeddings("image"), embeddings("text"), logit_scale(),
                             shared("bias", {}, between(-15, 5, {-10}))},
                  .contrastive = true},
    .reference = stateless(siglip),
});

}  // namespace
}  // namespace rankcheck::reference
