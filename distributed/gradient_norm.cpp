#include "distributed/gradient_norm.h"

#include "distributed/gather.h"

namespace rankcheck::distributed {

Factory gradient_norm_subject(AxesByGradient axes) {
  return stateless([axes = std::move(axes)](const Rank& rank) {
    Tensors squares;
    for (const auto& [name, split_along] : axes) {
      const at::Tensor own = widened(rank.tensor(name)).square().sum();
      squares.push_back(split_along.empty() ? own : sum_over_ranks(rank.along(split_along), own));
    }
    return at::stack(squares).sum().sqrt();
  });
}

RANKCHECK_SUBJECT(
    "gradient_norm/by_layout", any_shards("gradient_norm"),
    gradient_norm_subject({{"matrix", {"fsdp", "tp"}}, {"gain", {"fsdp"}}, {"scale", {}}}));

}  // namespace rankcheck::distributed
