#include "distributed/faulty/plant.h"

// Rows of other ranks are left out, or counted twice.
namespace rankcheck::distributed {
namespace {

at::Tensor own_labels(const Shards& shards, std::int64_t k) {
  return labels_from(0, shards, k);
}

at::Tensor gather_and_discard(const at::Tensor& own_rows, const Shards& shards) {
  gather_by_all_reduce(own_rows, shards);
  return own_rows;
}
RANKCHECK_PLANT("gather_discarded", {.family = "clip"}, {"value", "local-only", {1, 1}, {{"d", 1}}},
                local_clip_subject({.gather = gather_and_discard, .labels = own_labels}));

at::Tensor only_texts_gathered(const Rank& rank) {
  const Shards shards = shards_of(rank);
  const at::Tensor& image = rank.tensor("image");
  const at::Tensor& text = rank.tensor("text");
  const ContrastParts alone{
      .gather = [](const at::Tensor& own_rows, const Shards&) { return own_rows; },
      .labels = own_labels};
  return (local_infonce(image, text, rank.tensor("scale"), shards, 1) +
          local_infonce(text, image, rank.tensor("scale"), shards, 1, alone)) /
         2;
}
RANKCHECK_PLANT("one_side_gathered", {.family = "clip"}, {"value", "pairs", {1, 1}, {{"d", 1}}},
                stateless(only_texts_gathered));

at::Tensor sum_for_gather(const at::Tensor& own_rows, const Shards& shards) {
  return differentiable_sum_over_ranks(shards.group, own_rows);
}
RANKCHECK_PLANT("summed_not_concatenated", {.family = "infonce"},
                {"value", "pairs", {1, 1}, {{"d", 1}, {"k", 1}}},
                infonce_subject({.gather = sum_for_gather, .labels = own_labels}));

RANKCHECK_PLANT("ring_step_skipped", {.family = "siglip"}, {"value", "pairs", {1, 1}, {{"d", 1}}},
                ring_siglip_subject({.turns_forward = [](int ranks) { return ranks - 2; }}));

int half_way(int ranks) {
  return ranks / 2;
}
RANKCHECK_PLANT("ring_step_repeated_for_even_world", {.family = "siglip"},
                {"value", "pairs", {1, 1}, {{"d", 1}}},
                ring_siglip_subject({.turns_forward = half_way, .turns_backward = half_way}));

}  // namespace
}  // namespace rankcheck::distributed
