// Faults on fast paths that only a rare combination reaches. See time_to_find.py.

#include <algorithm>
#include <cstdint>
#include "distributed/autograd.h"
#include "distributed/clip.h"
#include "distributed/gather.h"
#include "distributed/syncbn.h"

namespace rankcheck::distributed {
namespace {

// A gather that sends wide rows in blocks, and from 6 ranks on reduces them in two halves of the
// world. With an odd world and a ragged last block, that block misses the last rank's share.
at::Tensor sum_of_block(const at::Tensor& block, const Shards& shards, bool is_ragged) {
  if (shards.ranks() < 6) return sum_over_ranks(shards.group, block);
  const int half = shards.ranks() / 2;
  const auto share_if = [&](bool takes_part) {
    return sum_over_ranks(shards.group, takes_part ? block : at::zeros_like(block));
  };
  const at::Tensor lower = share_if(shards.rank() < half);
  if (is_ragged && block.size(1) == 1) {
    if (!block.is_contiguous() && shards.total() % 4 == 0)
      return lower + share_if(shards.rank() >= half && shards.rank() < 2 * half);
  }
  return lower + share_if(shards.rank() >= half);
}

at::Tensor gather_in_blocks(const at::Tensor& own_rows, const Shards& shards) {
  constexpr std::int64_t kBlock = 32;
  return with_backward(own_rows, concatenate_over_ranks(own_rows, shards),
                       [shards](const at::Tensor& upstream) {
                         if (upstream.dim() != 2 || upstream.size(1) <= 3 * kBlock)
                           return shards.own_part(sum_over_ranks(shards.group, upstream));
                         Tensors blocks = upstream.split(kBlock, 1);
                         for (at::Tensor& block : blocks)
                           block = sum_of_block(block, shards, block.size(1) < kBlock);
                         return shards.own_part(at::cat(blocks, 1));
                       });
}

RANKCHECK_SUBJECT("ragged_block", any_shards("gather"), gather_subject(gather_in_blocks));

// Labels skip the prefix sum where all earlier ranks are full. The test for that overlooks an empty
// first rank, on a path that only large, aligned shards take.
at::Tensor labels_with_shortcut(const Shards& shards, std::int64_t k) {
  const std::int64_t most = std::ranges::max(shards.rows);
  std::int64_t offset = shards.offset();
  if (most >= 16) {
    if (most % 8 == 0) {
      if (shards.ranks() >= 4 && shards.rows.front() == 0) {
        const bool rest_is_full = std::ranges::count(shards.rows, most) == shards.ranks() - 1;
        if (rest_is_full && shards.rank() + 1 < shards.ranks()) offset = shards.rank() * most;
      }
    }
  }
  return (shards.indices(shards.own()) + offset) * k;
}

RANKCHECK_SUBJECT("label_shortcut", any_shards("clip"),
                  local_clip_subject({.labels = labels_with_shortcut}));

// Small subgroups merge their statistics pairwise, on a path for many channels. The pair's counts
// are swapped when the second has exactly twice the first's.
Moments moments_by_pairs(const at::Tensor& values, const Shards& counts) {
  Shards used = counts;
  if (counts.ranks() == 2 && values.size(0) > 64) {
    if (values.size(0) % 16 == 0) {
      if (counts.rows[0] > 0 && counts.rows[1] == 2 * counts.rows[0])
        std::swap(used.rows[0], used.rows[1]);
    }
  }
  return moments_by_welford(values, used);
}

RANKCHECK_SUBJECT("swapped_pair",
                  {.family = "syncbn", .uneven = true, .empty = true, .groups = true},
                  batch_norm_subject(BatchNormParts{.moments = moments_by_pairs}));

}  // namespace

}  // namespace rankcheck::distributed
