#pragma once

#include "distributed/regions.h"

// Causal attention over a sequence that is split along `cp`.
namespace rankcheck::distributed {

// Where in the whole sequence the `length` tokens of one of `ranks` ranks stand.
using Positions = std::function<at::Tensor(int rank, int ranks, std::int64_t length)>;

at::Tensor adjacent_positions(int rank, int ranks, std::int64_t length);

struct RingAttentionParts {
  Positions positions = adjacent_positions;
  // Of the queries with this hop's keys. The rank's own keys are those of the first hop.
  std::function<at::Tensor(const at::Tensor& queries, const at::Tensor& keys,
                           const at::Tensor& own)>
      products = [](const at::Tensor& queries, const at::Tensor& keys, const at::Tensor&) {
        return queries.bmm(keys.mT());
      };
};

Factory ring_attention_subject(RingAttentionParts parts);

}  // namespace rankcheck::distributed
