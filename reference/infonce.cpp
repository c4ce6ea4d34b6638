#include "reference/contrastive.h"

namespace rankcheck::reference {
namespace {

// Each query has k adjacent documents, the positive first.
at::Tensor infonce(const Rank& batch) {
  const at::Tensor scores = batch.tensor("queries").mm(batch.tensor("documents").t());
  return cross_entropy_on_diagonal(batch.tensor("scale") * scores, batch.dim("k"));
}

const bool kInfonceRegistered = register_family({
    .name = "infonce",
    .signature = {.inputs = {embeddings("queries"),
                             {.name = "documents",
                              .dims = {"k", "d"},
                              .unit = true,
                              .grad = true,
                              .form = {.merges_first_dim = true}},
                             logit_scale()},
                  .dims = {{"k", whole_between(1, 4)}},
                  .contrastive = true},
    .reference = stateless(infonce),
});

}  // namespace
}  // namespace rankcheck::reference
