#include "distributed/experts.h"

namespace rankcheck::distributed {
namespace {

std::vector<std::int64_t> as_list(const at::Tensor& counts) {
  const at::Tensor plain = counts.cpu().contiguous();
  const auto* first = plain.data_ptr<std::int64_t>();
  return {first, first + plain.numel()};
}

at::Tensor run_experts(const Group& ep, const at::Tensor& x, const at::Tensor& chosen,
                       const at::Tensor& own_experts) {
  const at::Tensor order = chosen.argsort(/*stable=*/true, 0, false);
  const at::Tensor owners = chosen.floor_divide(own_experts.size(0));
  const at::Tensor counts = stack_over_ranks(ep, at::one_hot(owners, ep->getSize()).sum(0));
  const std::vector<std::int64_t> sent = as_list(counts[ep->getRank()]);
  const std::vector<std::int64_t> received = as_list(counts.select(1, ep->getRank()));

  const at::Tensor tokens = exchange_rows(ep, x.index_select(0, order), sent, received);
  const at::Tensor experts =
      exchange_rows(ep, chosen.index_select(0, order), sent, received) % own_experts.size(0);
  const at::Tensor results =
      own_experts.index_select(0, experts).bmm(tokens.unsqueeze(2)).squeeze(2);
  return exchange_rows(ep, results.tanh(), received, sent).index_select(0, order.argsort());
}

NamedTensors expert_parallel(const Rank& rank, const ExpertParts& parts) {
  const Group ep = rank.axis("ep");
  const at::Tensor x = widened(rank.tensor("x"));
  const at::Tensor scores = at::linear(x, widened(rank.tensor("router")));
  const at::Tensor likelihoods = scores.softmax(1);
  const at::Tensor chosen = scores.argmax(1);
  const at::Tensor results =
      run_experts(ep, x, chosen, parts.experts(ep, widened(rank.tensor("experts"))));
  const at::Tensor shares =
      parts.shares(rank.world, at::one_hot(chosen, rank.dim("e")).to(x.dtype()).mean(0));
  return {{"task", (results * likelihoods.gather(1, chosen.unsqueeze(1))).square().mean()},
          {"balance", (shares * parts.likelihoods(rank.world, likelihoods)).sum() * rank.dim("e")}};
}

}  // namespace

Factory experts_subject(ExpertParts parts) {
  return stateless(
      [parts = std::move(parts)](const Rank& rank) { return expert_parallel(rank, parts); });
}

RANKCHECK_SUBJECT("experts/all_to_all", {.family = "experts"}, experts_subject({}));

}  // namespace rankcheck::distributed
