#include "distributed/token_losses.h"

#include "distributed/gather.h"

namespace rankcheck::distributed {
namespace {

at::Tensor sum_over_tokens(const at::Tensor& logits, const at::Tensor& labels) {
  return at::cross_entropy_loss(widened(logits).flatten(0, 1), labels.flatten(), {},
                                at::Reduction::Sum, kIgnored);
}

at::Tensor in_one_pass(const Rank& rank) {
  const at::Tensor& labels = rank.tensor("labels");
  return share_of_token_mean(
      sum_over_tokens(rank.tensor("logits"), labels),
      {.of_all_ranks = sum_over_ranks(rank.world, count_tokens(labels)), .ranks = rank.world_size});
}

at::Tensor in_micro_batches(const Rank& rank, const TokenWeighting& weighted) {
  const auto size = static_cast<std::int64_t>(rank.number("chunk"));
  const Tensors logits = rank.tensor("logits").split(size);
  const Tensors labels = rank.tensor("labels").split(size);
  // The count must be known before the first backward pass.
  TokenCounts counts{.of_rank = count_tokens(rank.tensor("labels")),
                     .micro_batches = static_cast<int>(logits.size()),
                     .ranks = rank.world_size};
  counts.of_all_ranks = sum_over_ranks(rank.world, counts.of_rank);
  Tensors losses;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    counts.own = count_tokens(labels[i]);
    counts.share_of_rows = static_cast<double>(labels[i].size(0)) / std::max(rank.rows, 1);
    const at::Tensor loss = weighted(sum_over_tokens(logits[i], labels[i]), counts);
    loss.backward();
    losses.push_back(loss.detach());
  }
  return at::stack(losses).sum();
}

at::Tensor over_split_vocabulary(const Rank& rank, const VocabularyParts& parts) {
  const Group tp = rank.axis("tp");
  const at::Tensor logits = widened(parts.logits(tp, rank.tensor("logits")));
  const at::Tensor& labels = rank.tensor("labels");
  const std::int64_t words = rank.dim("v");
  const std::int64_t first_word = tp->getRank() * ((words + tp->getSize() - 1) / tp->getSize());

  // The shift cancels, so it needs no gradient.
  const at::Tensor shifted = logits - largest_over_ranks(tp, logits.detach().amax(1, true));
  const at::Tensor log_total = parts.sum_of_exponentials(tp, shifted.exp().sum(1)).log();
  const at::Tensor own_words = at::arange(logits.size(1), labels.options()) + first_word;
  const at::Tensor of_label =
      sum_from_region(tp, at::where(labels.unsqueeze(1) == own_words, shifted, 0).sum(1));
  const double smoothing = rank.number("smoothing");
  const at::Tensor losses =
      log_total - (of_label * (1 - smoothing)) - (parts.mean_logit(tp, shifted, words) * smoothing);

  return share_of_token_mean(at::where(labels != kIgnored, losses, 0).sum(),
                             {.of_all_ranks = sum_over_ranks(rank.axis("dp"), count_tokens(labels)),
                              .ranks = rank.along(parts.averaged)->getSize()});
}

}  // namespace

at::Tensor count_tokens(const at::Tensor& labels) {
  return (labels != kIgnored).sum();
}

at::Tensor share_of_token_mean(const at::Tensor& sum, const TokenCounts& counts) {
  return sum * counts.ranks / counts.of_all_ranks;
}

Factory accumulating_subject(TokenWeighting weighted) {
  return stateless([weighted = std::move(weighted)](const Rank& rank) {
    return in_micro_batches(rank, weighted);
  });
}

Factory vocabulary_subject(VocabularyParts parts) {
  return stateless(
      [parts = std::move(parts)](const Rank& rank) { return over_split_vocabulary(rank, parts); });
}

RANKCHECK_SUBJECT("token_loss/global_count", any_shards("token_loss"), stateless(in_one_pass));
RANKCHECK_SUBJECT("token_loss/accumulated",
                  {.family = "token_loss", .backward = true, .uneven = true, .empty = true},
                  accumulating_subject(share_of_token_mean));
RANKCHECK_SUBJECT("vocabulary_loss/split", {.family = "vocabulary_loss", .uneven = true},
                  vocabulary_subject({}));

}  // namespace rankcheck::distributed
