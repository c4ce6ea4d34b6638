#include "distributed/simclr.h"

#include <limits>
#include <utility>

namespace rankcheck::distributed {
namespace {

constexpr double kLeftOut = -std::numeric_limits<double>::infinity();

at::Tensor logits_of(const Rank& rank, const Shards& images) {
  const at::Tensor own = at::cat({rank.tensor("view1"), rank.tensor("view2")});
  const at::Tensor all = gather_by_all_reduce(own, images.times(2));
  return widened(own).mm(widened(all).t()) / rank.number("temperature");
}

at::Tensor mask_of(const at::Tensor& column_of_each_row, const Shards& images) {
  return column_of_each_row.unsqueeze(1) == images.indices(2 * images.total());
}

at::Tensor labelled_simclr(const Rank& rank) {
  const Shards images = shards_of(rank);
  const at::Tensor logits =
      logits_of(rank, images).masked_fill(mask_of(own_columns(images), images), kLeftOut);
  return share_of_mean(summed_cross_entropy(logits, other_view_columns(images)), images.times(2));
}

}  // namespace

at::Tensor own_columns(const Shards& images) {
  return positive_columns(images.times(2), 1);
}

at::Tensor other_view_columns(const Shards& images) {
  return own_columns(images).roll(images.own());
}

at::Tensor masked_log_sum_exp(const at::Tensor& logits, const at::Tensor& counted) {
  return logits.masked_fill(~counted, kLeftOut).logsumexp(1);
}

at::Tensor masked_simclr(const Rank& rank, const SimclrParts& parts) {
  const Shards images = shards_of(rank);
  const at::Tensor positives = mask_of(parts.positive(images), images);
  const at::Tensor negatives = ~(positives | mask_of(parts.itself(images), images));
  expose("pos_mask", positives);
  expose("neg_mask", negatives);
  const at::Tensor logits = logits_of(rank, images);
  const at::Tensor losses =
      parts.log_sum_exp(logits, positives | negatives) - logits.masked_select(positives);
  return share_of_mean(losses.sum(), images.times(2));
}

Factory masked_simclr_subject(SimclrParts parts) {
  return stateless(
      [parts = std::move(parts)](const Rank& rank) { return masked_simclr(rank, parts); });
}

RANKCHECK_SUBJECT("simclr/masks", any_shards("simclr"), masked_simclr_subject({}));
RANKCHECK_SUBJECT("simclr/labels", any_shards("simclr"), stateless(labelled_simclr));

}  // namespace rankcheck::distributed
