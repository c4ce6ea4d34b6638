#pragma once

#include "distributed/regions.h"

// Cross-entropy as a mean over the tokens that are not ignored.
namespace rankcheck::distributed {

inline constexpr std::int64_t kIgnored = -100;

at::Tensor count_tokens(const at::Tensor& labels);

// What one micro-batch's loss may be weighted by.
struct TokenCounts {
  at::Tensor own;
  at::Tensor of_rank;
  at::Tensor of_all_ranks;
  double share_of_rows = 1;  // Of its rank's.
  int micro_batches = 1;     // Of its rank.
  int ranks = 1;
};

// The trainer averages over the ranks, so each rank's part of the mean counts that many times.
at::Tensor share_of_token_mean(const at::Tensor& sum, const TokenCounts& counts);

using TokenWeighting = std::function<at::Tensor(const at::Tensor& sum, const TokenCounts& counts)>;

// A whole step, with a backward pass for each micro-batch.
Factory accumulating_subject(TokenWeighting weighted);

// With the vocabulary split over `tp`.
struct VocabularyParts {
  Collective logits = unchanged;
  Collective sum_of_exponentials = sum_from_region;
  // Given the rank's shifted logits and the size of the vocabulary.
  std::function<at::Tensor(const Group&, const at::Tensor&, std::int64_t)> mean_logit =
      [](const Group& tp, const at::Tensor& own, std::int64_t words) {
        return sum_from_region(tp, own.sum(1)) / words;
      };
  std::vector<std::string> averaged{"dp"};
};

Factory vocabulary_subject(VocabularyParts parts);

}  // namespace rankcheck::distributed
