#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "rankcheck/subject.h"

// Plain collectives over rows. None is differentiable.
namespace rankcheck::distributed {

using Tensors = std::vector<at::Tensor>;

// How a group's rows are split over its ranks.
struct Shards {
  Group group;
  std::vector<std::int64_t> rows;
  at::Device device = at::kCPU;

  [[nodiscard]] int rank() const { return group->getRank(); }
  [[nodiscard]] int ranks() const { return group->getSize(); }
  [[nodiscard]] std::int64_t own() const { return rows[rank()]; }
  [[nodiscard]] std::int64_t offset() const;
  [[nodiscard]] std::int64_t total() const;
  // 0 to count - 1, on the device.
  [[nodiscard]] at::Tensor indices(std::int64_t count) const {
    return at::arange(count, at::device(device).dtype(at::kLong));
  }
  // With `factor` rows for each of these.
  [[nodiscard]] Shards times(std::int64_t factor) const;
  [[nodiscard]] at::Tensor own_part(const at::Tensor& all_rows) const {
    return all_rows.narrow(0, offset(), own());
  }
};

Shards exchange_row_counts(const Group& group, std::int64_t own_rows, at::Device device);

inline Shards shards_of(const Rank& rank) {
  return exchange_row_counts(rank.world, rank.rows, rank.device);
}

at::Tensor sum_over_ranks(const Group& group, const at::Tensor& tensor);
// The sum of all ranks' pieces for this rank. They must be contiguous.
at::Tensor sum_and_scatter(const Group& group, Tensors piece_for_each_rank);
// Each rank's tensor, along a new first axis.
at::Tensor stack_over_ranks(const Group& group, const at::Tensor& tensor);
// Padded on the way, since Gloo gathers only equal pieces.
at::Tensor concatenate_over_ranks(const at::Tensor& own_rows, const Shards& shards);
// Sends to the rank `distance` further round the ring, and receives `rows` from the one as far
// back.
at::Tensor pass_round_ring(const Group& group, const at::Tensor& sent, int distance,
                           std::int64_t rows);

// Appends zeros up to the largest shard; and, from a stack of such pieces, takes the real rows.
at::Tensor padded(const at::Tensor& own_rows, const Shards& shards);
at::Tensor without_padding(const at::Tensor& stack, const Shards& shards);

}  // namespace rankcheck::distributed
