#include "distributed/attention.h"

namespace rankcheck::distributed {
namespace {

// Each rank gets an early and a late chunk, so that all have as many pairs to score.
at::Tensor zigzag_positions(int rank, int ranks, std::int64_t length) {
  return at::cat({adjacent_positions(rank, ranks, length / 2),
                  adjacent_positions((2 * ranks) - 1 - rank, ranks, length / 2)});
}

at::Tensor masked_scores(const at::Tensor& products, std::int64_t width,
                         const at::Tensor& of_queries, const at::Tensor& of_keys) {
  const at::Tensor is_later = (of_keys > of_queries.unsqueeze(1)).to(products.device());
  return (products / std::sqrt(width)).masked_fill(is_later, -INFINITY);
}

// Keys and values go round the ring, and the softmax is put together as they come.
at::Tensor ring_attention(const Rank& rank, const RingAttentionParts& parts) {
  const Group cp = rank.axis("cp");
  const int ranks = cp->getSize();
  const auto by_head = [&](const char* name) { return widened(rank.tensor(name)).transpose(0, 1); };
  const at::Tensor queries = by_head("q");
  const at::Tensor own_keys = by_head("k");
  const auto positions = [&](int hop) {
    return parts.positions((cp->getRank() + ranks - hop) % ranks, ranks, queries.size(1));
  };
  at::Tensor held = at::stack({own_keys, by_head("v")});
  at::Tensor largest;
  at::Tensor total;
  at::Tensor weighted;
  for (int hop = 0; hop < ranks; ++hop) {
    if (hop > 0) held = pass_to_next(cp, held);
    const at::Tensor scores = masked_scores(parts.products(queries, held[0], own_keys),
                                            queries.size(2), positions(0), positions(hop));
    // In the first hop each token sees itself, so this is finite.
    const at::Tensor before = std::exchange(largest, scores.detach().amax(2, true));
    if (hop > 0) largest = at::maximum(before, largest);
    const at::Tensor weights = (scores - largest).exp();
    const auto added_to = [&](const at::Tensor& sum, const at::Tensor& more) {
      return hop == 0 ? more : (sum * (before - largest).exp()) + more;
    };
    total = added_to(total, weights.sum(2, true));
    weighted = added_to(weighted, weights.bmm(held[1]));
  }
  return (weighted / total).transpose(0, 1).to(rank.dtype);
}

// Ranks trade their tokens of all heads for all tokens of their own heads, and back.
at::Tensor all_to_all_attention(const Rank& rank) {
  const Group cp = rank.axis("cp");
  const int ranks = cp->getSize();
  const at::Tensor qkv = at::stack({rank.tensor("q"), rank.tensor("k"), rank.tensor("v")}, 2);
  const std::int64_t length = qkv.size(0);
  const std::int64_t width = qkv.size(3);
  std::vector<std::int64_t> heads(ranks);
  for (int each = 0; each < ranks; ++each) heads[each] = (qkv.size(1) + ranks - 1 - each) / ranks;
  const std::int64_t own_heads = heads[cp->getRank()];
  const std::vector<std::int64_t> from_each(ranks, own_heads);

  const at::Tensor whole = widened(exchange_rows(cp, qkv.transpose(0, 1), heads, from_each))
                               .unflatten(0, {ranks, own_heads})
                               .transpose(0, 1)
                               .flatten(1, 2);
  const at::Tensor positions = at::arange(ranks * length);
  const at::Tensor scores =
      masked_scores(whole.select(2, 0).bmm(whole.select(2, 1).mT()), width, positions, positions);
  const at::Tensor by_rank = scores.softmax(2)
                                 .bmm(whole.select(2, 2))
                                 .unflatten(1, {ranks, length})
                                 .transpose(0, 1)
                                 .flatten(0, 1);
  return exchange_rows(cp, by_rank.to(rank.dtype), from_each, heads).transpose(0, 1);
}

}  // namespace

at::Tensor adjacent_positions(int rank, int /*ranks*/, std::int64_t length) {
  return at::arange(length) + (rank * length);
}

Factory ring_attention_subject(RingAttentionParts parts) {
  return stateless(
      [parts = std::move(parts)](const Rank& rank) { return ring_attention(rank, parts); });
}

RANKCHECK_SUBJECT("attention/ring", {.family = "attention"}, ring_attention_subject({}));
RANKCHECK_SUBJECT("attention/all_to_all", {.family = "attention"}, stateless(all_to_all_attention));
RANKCHECK_SUBJECT("zigzag_attention/ring", {.family = "zigzag_attention"},
                  ring_attention_subject({.positions = zigzag_positions}));

}  // namespace rankcheck::distributed
