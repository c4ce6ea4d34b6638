#include "harness/oracle/exhibit.h"

#include <fmt/format.h>

#include <algorithm>

namespace rankcheck {
namespace {

constexpr std::size_t kMostElements = 64;

std::string label_of(const Comparison& mismatch, int world_size) {
  const QuantityKey& key = mismatch.expected->key;
  const std::string name = key.kind == Kind::gradient ? "d " + key.name : key.name;
  const std::optional<int>& rank = mismatch.got->rank;
  return rank && world_size > 1 ? fmt::format("{} on rank {}", name, *rank) : name;
}

}  // namespace

const Comparison* mismatch_behind(const Failure& failure, Trial& trial) {
  const std::vector<Comparison>& mismatches = trial.mismatches();
  if (mismatches.empty() || (failure.is<WrongSlope>() && trial.plan.handling.has_surrogates))
    return nullptr;
  const auto named = std::ranges::find_if(mismatches, [&](const Comparison& each) {
    return each.expected->key.name == failure.tensor && each.expected->key.step == failure.step;
  });
  return named == mismatches.end() ? &mismatches.front() : &*named;
}

std::optional<Exhibit> exhibit_of(const Failure& failure, Trial& trial) {
  if (trial.subject().failure) return std::nullopt;
  const Comparison* mismatch = mismatch_behind(failure, trial);
  if (mismatch == nullptr) return std::nullopt;
  const int step = mismatch->expected->key.step;
  Exhibit exhibit{.rows = trial.test_case.steps[step].rows,
                  .label = label_of(*mismatch, trial.test_case.world_size())};
  for (const Input& input : trial.plan.signature().inputs) {
    if (!input.is_split() || input.form.finish) continue;
    const Array& values = trial.batch.steps[step].inputs.at(input.name);
    if (values.data.size() <= kMostElements) exhibit.inputs[input.name] = values;
  }
  const Array& expected = mismatch->expected->value;
  const Array& got = mismatch->got->value;
  if (std::max(expected.data.size(), got.data.size()) <= kMostElements) {
    exhibit.by_row = mismatch->got->by_row && is_value_or_gradient(mismatch->expected->key.kind) &&
                     got.shape == expected.shape;
    exhibit.expected = expected;
    exhibit.got = got;
  }
  return exhibit;
}

}  // namespace rankcheck
