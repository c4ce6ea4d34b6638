#pragma once

#include "distributed/gather.h"

namespace rankcheck::distributed {

// A rank's part of a mean over all rows, given its sum. DDP's average over ranks completes it.
at::Tensor share_of_mean(const at::Tensor& own_sum, const Shards& shards);

// The column of each own query's positive, when every query has `k` documents.
at::Tensor positive_columns(const Shards& queries, std::int64_t k);

// The steps of a local contrastive loss that involve other ranks.
struct ContrastParts {
  Gather gather = gather_by_all_reduce;
  std::function<at::Tensor(const Shards& queries, std::int64_t k)> labels = positive_columns;
  std::function<at::Tensor(const at::Tensor& own_sum, const Shards&)> mean = share_of_mean;
};

at::Tensor summed_cross_entropy(const at::Tensor& logits, const at::Tensor& labels);

// The rank's own queries against all ranks' documents. `shards` are those of the queries.
at::Tensor local_infonce(const at::Tensor& queries, const at::Tensor& documents,
                         const at::Tensor& scale, const Shards& shards, std::int64_t k,
                         const ContrastParts& parts = {});

Factory infonce_subject(ContrastParts parts);

}  // namespace rankcheck::distributed
