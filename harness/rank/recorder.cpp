#include "harness/rank/recorder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utility>
#include "harness/case/array.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/errors.h"

namespace rankcheck {

void record_terms(const NamedTensors& terms, StepRecord& record) {
  for (const auto& [name, term] : terms) {
    if (term.numel() != 1) {
      throw UsageError(fmt::format(
          "it returns {}of shape {}, where a scalar loss is expected; reduce it, as with .mean()",
          name.empty() ? "a tensor " : fmt::format("the term '{}' ", name), term.sizes().vec()));
    }
    record.terms[name] = to_array(term).data.front();
  }
}

void record_gradients(const NamedTensors& leaves, StepRecord& record) {
  for (const auto& [name, leaf] : leaves) {
    if (!leaf.requires_grad()) continue;
    record.gradients[name] =
        leaf.grad().defined() ? to_array(leaf.grad()) : zeros(leaf.sizes().vec());
  }
}

void record_values(const NamedTensors& tensors, NamedArrays& arrays) {
  for (const auto& [name, tensor] : tensors) arrays[name] = to_array(tensor);
}

void record_submissions(RankContext& context, StepRecord& record) {
  for (const auto& [name, tensor] : std::exchange(context.exposed, {})) {
    record.exposed[name] = to_array(tensor);
  }
  record.draws = std::exchange(context.draws, {});
}

}  // namespace rankcheck
