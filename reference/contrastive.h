#pragma once

#include "rankcheck/subject.h"

// What the contrastive families have in common.
namespace rankcheck::reference {

inline Input embeddings(std::string name) {
  return rows(std::move(name), {"d"}, {.unit = true});
}

// Already exponentiated.
inline Input logit_scale() {
  return shared("scale", {}, between(1, 100, {10, 1 / 0.07, 100}));
}

// The mean cross-entropy of rows whose positives are every `stride`th column, from the first.
inline at::Tensor cross_entropy_on_diagonal(const at::Tensor& logits, std::int64_t stride = 1) {
  return at::cross_entropy_loss(logits, at::arange(logits.size(0)) * stride);
}

}  // namespace rankcheck::reference
