#include "distributed/faulty/plant.h"

// The wrong rows are taken for positives or negatives.
namespace rankcheck::distributed {
namespace {

RANKCHECK_PLANT("no_rank_offset", {.family = "clip"}, {"value", "pairs", {1, 1}, {{"d", 1}}},
                local_clip_subject({.labels = [](const Shards& shards, std::int64_t) {
                  return labels_from(0, shards);
                }}));

at::Tensor labels_as_if_even(const Shards& shards, std::int64_t /*k*/) {
  return labels_from(shards.rank() * shards.own(), shards) % shards.total();
}
RANKCHECK_PLANT("offset_from_own_rows", {.family = "clip", .uneven = true},
                {"value", "pairs", {1, 2}, {{"d", 1}}},
                local_clip_subject({.labels = labels_as_if_even}));

RANKCHECK_PLANT("self_mask_without_offset", {.family = "simclr"},
                {"value", "pairs", {1, 1}, {{"d", 1}}},
                masked_simclr_subject({.itself = [](const Shards& images) {
                  return images.indices(2 * images.own());
                }}));

// As if all ranks' view 1 came before any view 2.
at::Tensor view_major_columns(const Shards& images) {
  const at::Tensor view1 = positive_columns(images, 1);
  return at::cat({view1, view1 + images.total()});
}
RANKCHECK_PLANT("view_major_mask", {.family = "simclr"}, {"value", "pairs", {1, 1}, {{"d", 1}}},
                masked_simclr_subject({.itself = view_major_columns,
                                       .positive = [](const Shards& images) {
                                         return view_major_columns(images).roll(images.own());
                                       }}));

RANKCHECK_PLANT("labels_ignore_hard_negatives", {.family = "infonce"},
                {"value", "pairs", {2}, {{"d", 1}, {"k", 2}}},
                infonce_subject({.labels = [](const Shards& shards, std::int64_t) {
                  return positive_columns(shards, 1);
                }}));

// A supervised loss, in which rows of one class attract.
at::Tensor own_classes_for_all_ranks(const Rank& rank) {
  const Shards shards = shards_of(rank);
  const at::Tensor own = widened(rank.tensor("embeddings"));
  const at::Tensor& classes = rank.tensor("classes");
  const at::Tensor positives = classes.unsqueeze(1) == classes.repeat({shards.ranks()});
  return share_of_mean(
      summed_sigmoid_loss(own.mm(gather_by_all_reduce(own, shards).t()), positives), shards);
}
RANKCHECK_PLANT("labels_not_gathered",
                {.inputs = {rows("embeddings", {"d"}, {.unit = true}), labels("classes", 3)}},
                {"value", "pairs", {1, 1}, {{"d", 1}}}, stateless(own_classes_for_all_ranks));

class CachedOffset final : public Instance {
 public:
  explicit CachedOffset(const Rank& rank) : offset_(std::int64_t{rank.rank} * rank.rows) {}

  NamedTensors step(const Rank& rank) override {
    const auto stale = [&](const Shards& shards, std::int64_t) {
      return labels_from(offset_, shards) % shards.total();
    };
    return as_terms(local_clip(rank, {.labels = stale}));
  }

 private:
  std::int64_t offset_;
};
RANKCHECK_PLANT("cached_labels_gone_stale", {.family = "clip"},
                {"value", "pairs", {1, 1}, {{"d", 1}}}, stateful<CachedOffset>());

at::Tensor negatives_include_itself(const Rank& rank) {
  const at::Tensor loss = masked_simclr(rank, {});
  const Shards images = shards_of(rank);
  expose("neg_mask", other_view_columns(images).unsqueeze(1) != images.indices(2 * images.total()));
  return loss;
}
RANKCHECK_PLANT("exposed_mask_keeps_itself", {.family = "simclr"},
                {"mask", "pairs", {1}, {{"d", 1}}}, stateless(negatives_include_itself));

}  // namespace
}  // namespace rankcheck::distributed
