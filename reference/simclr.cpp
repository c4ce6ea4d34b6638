#include <limits>

#include "reference/contrastive.h"

namespace rankcheck::reference {
namespace {

// Masks are compared in the order of the ranks: each one's rows of view 1, then its rows of view 2.
void expose_by_rank(const std::string& name, const at::Tensor& mask, const Rank& batch) {
  const std::vector<std::int64_t> shards(batch.shards.begin(), batch.shards.end());
  std::vector<at::Tensor> pieces =
      at::arange(2L * batch.rows).view({2, -1}).split_with_sizes(shards, 1);
  for (at::Tensor& piece : pieces) piece = piece.flatten();
  const at::Tensor order = at::cat(pieces);
  expose(name, mask.index_select(0, order).index_select(1, order));
}

// NT-Xent.
at::Tensor simclr(const Rank& batch) {
  const at::Tensor views = at::cat({batch.tensor("view1"), batch.tensor("view2")});
  const at::Tensor itself = at::eye(views.size(0), at::kBool);
  const at::Tensor other_view = itself.roll(batch.rows, 1);
  expose_by_rank("pos_mask", other_view, batch);
  expose_by_rank("neg_mask", ~(itself | other_view), batch);
  const at::Tensor logits = views.mm(views.t()) / batch.number("temperature");
  return at::cross_entropy_loss(
      logits.masked_fill(itself, -std::numeric_limits<double>::infinity()),
      other_view.nonzero().select(1, 1));
}

const bool kSimclrRegistered = register_family({
    .name = "simclr",
    .signature = {.inputs = {embeddings("view1"), embeddings("view2"),
                             choice("temperature", between(0.01, 1, {0.1, 0.07, 0.5}))},
                  .exposed_masks = {"pos_mask", "neg_mask"},
                  .contrastive = true},
    .reference = stateless(simclr),
});

}  // namespace
}  // namespace rankcheck::reference
