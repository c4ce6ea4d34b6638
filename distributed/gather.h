#pragma once

#include "distributed/autograd.h"

// Differentiable gathers: every rank's rows in rank order. In backward, a row's gradient is the sum
// of what all ranks have for it.
namespace rankcheck::distributed {

using Gather = std::function<at::Tensor(const at::Tensor& own_rows, const Shards& shards)>;

at::Tensor gather_by_all_reduce(const at::Tensor& own_rows, const Shards& shards);
at::Tensor gather_by_reduce_scatter(const at::Tensor& own_rows, const Shards& shards);
at::Tensor gather_padded(const at::Tensor& own_rows, const Shards& shards);

// Only the rank's own rows carry gradient, and nothing is sent in backward.
at::Tensor gather_spliced(const at::Tensor& own_rows, const Shards& shards);

// A gather as a subject of the gather family.
Factory gather_subject(Gather gather);

// What every shipped subject claims.
inline Declaration any_shards(std::string family) {
  return {.family = std::move(family), .uneven = true, .empty = true};
}

}  // namespace rankcheck::distributed
