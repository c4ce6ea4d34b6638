#pragma once

#include "distributed/infonce.h"

namespace rankcheck::distributed {

// -sum(log sigmoid(+-logit)), with + where `positives` is true.
at::Tensor summed_sigmoid_loss(const at::Tensor& logits, const at::Tensor& positives);

// pass_round_ring, with the gradient going back the way that the rows came.
at::Tensor differentiable_pass(const Group& group, const at::Tensor& sent, int distance,
                               std::int64_t rows);

// Texts travel round the ring, some turns forward and some backward, until each rank has seen all.
struct RingParts {
  std::function<int(int ranks)> turns_forward = [](int ranks) { return ranks - 1; };
  std::function<int(int ranks)> turns_backward = [](int) { return 0; };
  std::function<at::Tensor(const Group&, const at::Tensor&, int distance, std::int64_t rows)> pass =
      differentiable_pass;
};

at::Tensor ring_siglip(const Rank& rank, const RingParts& parts);
at::Tensor gathered_siglip(const Rank& rank, const Gather& gather);

Factory ring_siglip_subject(RingParts parts);

}  // namespace rankcheck::distributed
