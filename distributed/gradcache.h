#pragma once

#include "distributed/infonce.h"

namespace rankcheck::distributed {

// Some rows of one tower's input.
struct Chunk {
  at::Tensor rows;
  at::Tensor random_state;  // Before its first pass.
  std::int64_t first_row = 0;
  bool is_last = false;
};

void restore_random_state(const Chunk& chunk);

struct GradCacheParts {
  std::function<at::Tensor(const Rank&, const at::Tensor& queries, const at::Tensor& documents,
                           const Shards&)>
      loss = [](const Rank& rank, const at::Tensor& queries, const at::Tensor& documents,
                const Shards& shards) {
        return local_infonce(queries, documents, rank.tensor("scale"), shards, rank.dim("k"));
      };
  std::function<void(const Chunk&)> before_second_pass = restore_random_state;
  // The chunk's rows of the loss's gradient for all embeddings of its tower.
  std::function<at::Tensor(const Rank&, const at::Tensor& cached, const Chunk&)> gradient_of =
      [](const Rank&, const at::Tensor& cached, const Chunk& chunk) {
        return cached.narrow(0, chunk.first_row, chunk.rows.size(0));
      };
  // Given whether this is the step's last backward pass through the tower.
  std::function<bool(bool last)> syncs = [](bool last) { return last; };
};

Factory gradcache_subject(GradCacheParts parts);

}  // namespace rankcheck::distributed
