#include "distributed/mlp.h"

#include "distributed/gather.h"

namespace rankcheck::distributed {

Factory mlp_subject(MlpParts parts) {
  return stateless([parts = std::move(parts)](const Rank& rank) {
    const Group tp = rank.axis("tp");
    const at::Tensor x = parts.enter(tp, rank.tensor("x"));
    const at::Tensor hidden = at::gelu(at::linear(x, rank.tensor("up"), rank.tensor("up_bias")));
    // The bias comes after the sum, or it would count once for each rank.
    return parts.leave(tp, at::linear(hidden, rank.tensor("down"))) + rank.tensor("down_bias");
  });
}

Factory sequence_mlp_subject(SequenceMlpParts parts) {
  return stateless([parts = std::move(parts)](const Rank& rank) {
    const Group tp = rank.axis("tp");
    const at::Tensor& x = rank.tensor("x");
    // Each rank applies the gain to its own tokens, and so finds only a part of its gradient.
    const at::Tensor gain = parts.share_gain(tp, rank.tensor("gain"));
    const at::Tensor normed = x * (x.square().mean(-1, true) + 1e-2).rsqrt() * gain;
    const at::Tensor hidden = at::gelu(at::linear(parts.enter(tp, normed), rank.tensor("up")));
    return x + scatter_from_region(tp, at::linear(hidden, rank.tensor("down")));
  });
}

RANKCHECK_SUBJECT("mlp/column_row", any_shards("mlp"), mlp_subject({}));
RANKCHECK_SUBJECT("sequence_mlp/column_row", {.family = "sequence_mlp"}, sequence_mlp_subject({}));

}  // namespace rankcheck::distributed
