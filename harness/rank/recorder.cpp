#include "harness/rank/recorder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utility>
#include "harness/case/array.h"
#include "rankcheck/errors.h"

namespace rankcheck {

NamedTensors Recorder::record_terms(const NamedTensors& terms, StepRecord& record) const {
  const bool has_total = std::ranges::count(terms, kLoss, &NamedTensors::value_type::first) > 0;
  record.has_gradient =
      std::ranges::any_of(terms, [](const auto& term) { return term.second.requires_grad(); });
  NamedTensors of_loss;
  for (const auto& [name, term] : terms) {
    // A whole step may return all its terms detached. Only a declaration then marks a metric.
    const bool is_metric = !name.empty() && role_.contract.is_replicated(name);
    const bool is_of_loss = has_total ? name == kLoss
                            : record.has_gradient
                                ? term.requires_grad()
                                : role_.contract.counts_in_loss(name) && !is_metric;
    if (is_of_loss) {
      of_loss.emplace_back(name, term);
      record.terms_of_loss.insert(name);
    }
    if (term.numel() == 1) {
      record.terms[name] = taps_.values_of(term).data.front();
    } else if (role_.contract.is_replicated(name) && !term.requires_grad()) {
      record.metrics[name.empty() ? kOutput : name] = taps_.values_of(term);
      record.terms_of_loss.erase(name);
    } else if (!is_of_loss) {
      rank_.left_out.insert(name);
    } else {
      throw UsageError(fmt::format(
          "it returns {}of shape {}, where a scalar loss is expected; reduce it, as with .mean(), "
          "or declare output=",
          name.empty() ? "a tensor " : fmt::format("the term '{}' ", name), term.sizes().vec()));
    }
  }
  return of_loss;
}

void Recorder::record_gradients(const NamedTensors& leaves, StepRecord& record) const {
  for (const auto& [name, leaf] : leaves) {
    if (!leaf.requires_grad()) continue;
    record.gradients[name] =
        leaf.grad().defined() ? taps_.values_of(leaf.grad()) : zeros(leaf.sizes().vec());
  }
}

void Recorder::record_values(const NamedTensors& tensors, SharedArrays& arrays) const {
  for (const auto& [name, tensor] : tensors) arrays[name] = taps_.values_of(tensor);
}

void Recorder::record_submissions(RankContext& context, StepRecord& record) const {
  for (const auto& [name, tensor] : std::exchange(context.exposed, {})) {
    record.exposed[name] = taps_.values_of(tensor);
  }
  record.draws = std::exchange(context.draws, {});
}

}  // namespace rankcheck
