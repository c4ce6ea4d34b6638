#include "harness/oracle/exhibit.h"

#include "harness/base/text.h"
#include "harness/report/words/numbers.h"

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

// "[0:2, :]"
std::string slice_in_words(const Shape& shape, const Placement& placement, const Mesh& mesh,
                           int rank) {
  std::vector<std::string> dims(shape.size(), ":");
  for (const Split& split : placement.splits) {
    if (size_along(mesh, split.axes) == 1) continue;
    std::vector<std::string> parts;
    for (const auto& [first, count] : held_by(split, mesh, rank)) {
      parts.push_back(fmt::format("{}:{}", first, first + count));
    }
    dims.at(split.dim) = parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, "+"));
  }
  return std::ranges::count(dims, ":") == std::ssize(dims)
             ? "all"
             : fmt::format("[{}]", fmt::join(dims, ", "));
}

// Of the replica that the rank has a part in.
const Quantity* replica_of(int rank, const Quantity& like, const Mesh& mesh, Trial& trial) {
  const int first = first_along(mesh, like.placement.axes(), rank);
  const std::vector<Quantity>& all = trial.got().all;
  const auto found = std::ranges::find_if(all, [&](const Quantity& each) {
    return each.key == like.key && each.rank.value_or(0) == first;
  });
  return found == all.end() ? nullptr : &*found;
}

void add_numbers(const Comparison& mismatch, const Mesh& mesh, Trial& trial,
                 std::vector<std::vector<std::string>>& table) {
  const Array& expected = mismatch.expected->value;
  const Placement& placement = mismatch.got->placement;
  if (mismatch.got->value->shape != expected.shape) return;
  const bool is_sum = size_along(mesh, placement.partial) > 1;
  table[0].insert(table[0].end(),
                  {label_of(mismatch, 1) + ": expected",
                   is_sum ? fmt::format("got, over {}", spoken_list(placement.partial)) : "got"});
  for (int rank = 0; rank < size_of(mesh); ++rank) {
    const Quantity* got = replica_of(rank, *mismatch.got, mesh, trial);
    if (got == nullptr || got->value->shape != expected.shape) continue;
    const auto [left, right] = side_by_side(
        piece_of(expected, mesh, placement, rank), piece_of(got->value, mesh, placement, rank),
        digits_for(expected, mismatch.got->value), max_abs(expected));
    table[rank + 1].insert(table[rank + 1].end(), {left, right});
  }
}

std::vector<std::vector<std::string>> pieces_in_words(const Comparison& mismatch, Trial& trial) {
  constexpr int kMostRanks = 16;
  const Contract contract(trial.plan, trial.test_case, Side::subject);
  const Mesh& mesh = contract.mesh();
  const int step = mismatch.expected->key.step;
  if (contract.ranks() > kMostRanks) return {};
  std::vector<std::vector<std::string>> table(contract.ranks() + 1);
  const auto add_column = [&](const std::string& heading, const auto& cell) {
    table[0].push_back(heading);
    for (int rank = 0; rank < contract.ranks(); ++rank) table[rank + 1].push_back(cell(rank));
  };
  const auto add_tensor = [&](const std::string& name, const Array& whole, const Placement& lies) {
    add_column(name, [&](int rank) { return slice_in_words(whole.shape, lies, mesh, rank); });
  };
  add_column("", [](int rank) { return fmt::format("rank {}", rank); });
  for (const auto& [axis, size] : mesh) {
    add_column(axis, [&](int rank) { return std::to_string(position_along(mesh, {axis}, rank)); });
  }
  for (const Input& input : trial.plan.signature().inputs) {
    if (!input.is_tensor() || input.is_scalar()) continue;
    add_tensor(input.name, trial.batch.steps[step].inputs.at(input.name),
               contract.placement_of(input, step));
  }
  const std::string& wrong = mismatch.expected->key.name;
  if (const auto whole = trial.batch.parameters.find(wrong);
      whole != trial.batch.parameters.end()) {
    add_tensor(wrong, whole->second, contract.placement_of_state(wrong, trial.batch));
  }
  add_numbers(mismatch, mesh, trial, table);
  return table;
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
  if (!trial.test_case.axes.empty()) exhibit.pieces = pieces_in_words(*mismatch, trial);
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
