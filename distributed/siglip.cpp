#include "distributed/siglip.h"

#include <algorithm>
#include <utility>

namespace rankcheck::distributed {
namespace {

// The rank's images against some texts. Image i's positive is text `first_positive` + i, if any.
at::Tensor block_loss(const Rank& rank, const at::Tensor& texts,
                      std::optional<std::int64_t> first_positive) {
  const at::Tensor logits =
      rank.tensor("scale") * widened(rank.tensor("image")).mm(widened(texts).t()) +
      rank.tensor("bias");
  at::Tensor positives = at::zeros_like(logits, at::kBool);
  if (first_positive) positives.diagonal(*first_positive).fill_(true);
  return summed_sigmoid_loss(logits, positives);
}

// Each rank adds its own rows, in their place, to zeros.
at::Tensor gather_by_summing(const at::Tensor& own_rows, const Shards& shards) {
  const std::int64_t after = shards.total() - shards.offset() - shards.own();
  const at::Tensor placed = at::cat({own_rows.new_zeros({shards.offset(), own_rows.size(1)}),
                                     own_rows, own_rows.new_zeros({after, own_rows.size(1)})});
  return differentiable_sum_over_ranks(shards.group, placed);
}

Factory gathered_subject(Gather gather) {
  return stateless(
      [gather = std::move(gather)](const Rank& rank) { return gathered_siglip(rank, gather); });
}

}  // namespace

at::Tensor summed_sigmoid_loss(const at::Tensor& logits, const at::Tensor& positives) {
  return -at::log_sigmoid(at::where(positives, logits, -logits)).sum();
}

at::Tensor differentiable_pass(const Group& group, const at::Tensor& sent, int distance,
                               std::int64_t rows) {
  return with_backward(sent, pass_round_ring(group, sent, distance, rows),
                       [group, distance, sent_rows = sent.size(0)](const at::Tensor& upstream) {
                         return pass_round_ring(group, upstream, -distance, sent_rows);
                       });
}

at::Tensor ring_siglip(const Rank& rank, const RingParts& parts) {
  const Shards shards = shards_of(rank);
  const int ranks = shards.ranks();
  at::Tensor from_behind = rank.tensor("text");
  at::Tensor from_ahead = from_behind;
  at::Tensor loss = block_loss(rank, from_behind, 0);
  const auto take_turn = [&](at::Tensor& texts, int direction, int turn) {
    const int origin = (shards.rank() + ranks - (direction * turn)) % ranks;
    texts = parts.pass(shards.group, texts, direction, shards.rows[origin]);
    loss = loss + block_loss(rank, texts, std::nullopt);
  };
  for (int turn = 1; turn < ranks; ++turn) {
    if (turn <= parts.turns_forward(ranks)) take_turn(from_behind, 1, turn);
    if (turn <= parts.turns_backward(ranks)) take_turn(from_ahead, -1, turn);
  }
  return share_of_mean(loss, shards);
}

at::Tensor gathered_siglip(const Rank& rank, const Gather& gather) {
  const Shards shards = shards_of(rank);
  return share_of_mean(block_loss(rank, gather(rank.tensor("text"), shards), shards.offset()),
                       shards);
}

Factory ring_siglip_subject(RingParts parts) {
  return stateless(
      [parts = std::move(parts)](const Rank& rank) { return ring_siglip(rank, parts); });
}

RANKCHECK_SUBJECT("siglip/gather", any_shards("siglip"), gathered_subject(gather_padded));
RANKCHECK_SUBJECT("siglip/reduce", any_shards("siglip"), gathered_subject(gather_by_summing));
RANKCHECK_SUBJECT("siglip/ring", any_shards("siglip"), ring_siglip_subject({}));
RANKCHECK_SUBJECT("siglip/two_way_ring", any_shards("siglip"),
                  ring_siglip_subject({.turns_forward = [](int ranks) { return ranks / 2; },
                                       .turns_backward =
                                           [](int ranks) { return (ranks - 1) / 2; }}));

}  // namespace rankcheck::distributed
