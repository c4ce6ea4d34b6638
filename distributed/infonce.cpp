#include "distributed/infonce.h"

#include <utility>

namespace rankcheck::distributed {

at::Tensor share_of_mean(const at::Tensor& own_sum, const Shards& shards) {
  return own_sum * (static_cast<double>(shards.ranks()) / static_cast<double>(shards.total()));
}

at::Tensor positive_columns(const Shards& queries, std::int64_t k) {
  return (queries.indices(queries.own()) + queries.offset()) * k;
}

at::Tensor summed_cross_entropy(const at::Tensor& logits, const at::Tensor& labels) {
  return at::cross_entropy_loss(logits, labels, {}, at::Reduction::Sum);
}

at::Tensor local_infonce(const at::Tensor& queries, const at::Tensor& documents,
                         const at::Tensor& scale, const Shards& shards, std::int64_t k,
                         const ContrastParts& parts) {
  const at::Tensor all_documents = parts.gather(documents, shards.times(k));
  const at::Tensor logits = scale * widened(queries).mm(widened(all_documents).t());
  return parts.mean(summed_cross_entropy(logits, parts.labels(shards, k)), shards);
}

Factory infonce_subject(ContrastParts parts) {
  return stateless([parts = std::move(parts)](const Rank& rank) {
    return local_infonce(rank.tensor("queries"), rank.tensor("documents"), rank.tensor("scale"),
                         shards_of(rank), rank.dim("k"), parts);
  });
}

RANKCHECK_SUBJECT("infonce/local", any_shards("infonce"), infonce_subject({}));

}  // namespace rankcheck::distributed
