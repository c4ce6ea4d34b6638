#include "distributed/clip.h"

#include <utility>

namespace rankcheck::distributed {
namespace {

// Under a whole loss all W ranks have the same gradient for a row, so its own rank can stand for
// them. The scale needs no factor: every rank has its whole gradient already.
at::Tensor gather_spliced_times_world(const at::Tensor& own_rows, const Shards& shards) {
  return gather_spliced(with_gradient_scaled(own_rows, shards.ranks()), shards);
}

}  // namespace

at::Tensor local_clip(const Rank& rank, const ContrastParts& parts) {
  const Shards shards = shards_of(rank);
  const auto one_way = [&](const std::string& from, const std::string& to) {
    return local_infonce(rank.tensor(from), rank.tensor(to), rank.tensor("scale"), shards, 1,
                         parts);
  };
  const at::Tensor image_to_text = one_way("image", "text");
  return (image_to_text + one_way("text", "image")) / 2;
}

at::Tensor global_clip(const Rank& rank, const Gather& gather) {
  const Shards shards = shards_of(rank);
  const at::Tensor images = widened(gather(rank.tensor("image"), shards));
  const at::Tensor texts = widened(gather(rank.tensor("text"), shards));
  const at::Tensor logits = rank.tensor("scale") * images.mm(texts.t());
  const at::Tensor labels = shards.indices(shards.total());
  return (at::cross_entropy_loss(logits, labels) + at::cross_entropy_loss(logits.t(), labels)) / 2;
}

Factory local_clip_subject(ContrastParts parts) {
  return stateless(
      [parts = std::move(parts)](const Rank& rank) { return local_clip(rank, parts); });
}

Factory global_clip_subject(Gather gather) {
  return stateless(
      [gather = std::move(gather)](const Rank& rank) { return global_clip(rank, gather); });
}

RANKCHECK_SUBJECT("clip/local", any_shards("clip"), local_clip_subject({}));
RANKCHECK_SUBJECT("clip/global", any_shards("clip"), global_clip_subject(gather_by_reduce_scatter));
RANKCHECK_SUBJECT("clip/spliced", any_shards("clip"),
                  global_clip_subject(gather_spliced_times_world));

}  // namespace rankcheck::distributed
