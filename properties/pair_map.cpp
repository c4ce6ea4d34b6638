#include "properties/pair_map.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "harness/case/edit.h"
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

constexpr std::int64_t kMostBasisVectors = 96;

std::vector<Input> embeddings_of(const Plan& plan) {
  std::vector<Input> embeddings = plan.signature().inputs;
  std::erase_if(embeddings, [](const Input& input) { return !input.is_embedding(); });
  return embeddings;
}

std::vector<int> shards_of(const Input& input, const Case& test_case, int step) {
  std::vector<int> shards = test_case.steps[step].rows;
  for (int& rows : shards) rows *= static_cast<int>(fold_of(input, test_case));
  return shards;
}

// Each row of the gradient along each row of `columns`, with zero for what is mere rounding.
Array projected(const Array& gradient, const Array& columns, double tolerance) {
  Array map{.shape = {gradient.shape.front(), columns.shape.front()}};
  for (std::int64_t row = 0; row < map.shape[0]; ++row) {
    const Array vector = slice_rows(gradient, row, 1);
    for (std::int64_t column = 0; column < map.shape[1]; ++column) {
      const double along = dot(vector, slice_rows(columns, column, 1));
      map.data.push_back(std::abs(along) <= tolerance ? 0 : along);
    }
  }
  return map;
}

}  // namespace

std::optional<Case> basis_case(const Plan& plan, const Case& test_case) {
  const std::vector<Input> embeddings = embeddings_of(plan);
  if (embeddings.empty()) return std::nullopt;
  const auto* dim = std::get_if<std::string>(&embeddings.front().dims.back());
  Case basis = test_case;
  std::int64_t vectors = 0;
  for (const Input& input : embeddings) {
    if (input.dims.back() != embeddings.front().dims.back()) return std::nullopt;
    vectors += most_rows(basis) * fold_of(input, basis);
    basis.inputs[input.name] = {.recipe = Recipe::basis, .layout = basis.inputs[input.name].layout};
  }
  if (vectors > kMostBasisVectors) return std::nullopt;
  if (dim != nullptr) {
    const Domain& domain = plan.declared.dims.at(*dim);
    const auto wide_enough = std::ranges::lower_bound(domain.listed, Option(vectors));
    basis.dims[*dim] = std::get<std::int64_t>(wide_enough != domain.listed.end()
                                                  ? *wide_enough
                                                  : nearest(domain, static_cast<double>(vectors)));
  }
  if (size_of(embeddings.front().dims.back(), basis) < vectors) return std::nullopt;
  for (const auto& [name, domain] : plan.declared.options) {
    if (domain.listed.empty() && !domain.whole) basis.options[name] = simplest(domain);
  }
  set_dtype(basis, plan.declared.dtypes.front());
  for (Step& step : basis.steps) {
    for (int row = 0; row < std::ssize(step.ids); ++row) step.ids[row] = row;
  }
  refit(plan.signature(), test_case, basis);
  return basis;
}

int count_wrong_signs(const PairMap& map) {
  int count = 0;
  for (std::size_t i = 0; i < map.got.data.size(); ++i) {
    if ((map.got.data[i] <=> 0) != (map.expected.data[i] <=> 0)) ++count;
  }
  return count;
}

std::optional<PairMap> wrong_pair_map(Trial& on_basis) {
  if (on_basis.discarded_because() || on_basis.subject().failure) return std::nullopt;
  const std::vector<Input> embeddings = embeddings_of(on_basis.plan);
  std::optional<PairMap> worst;
  std::tuple<bool, bool, double> worst_rank;
  for (const Comparison& mismatch : on_basis.mismatches()) {
    const QuantityKey& key = mismatch.expected->key;
    const auto rows = std::ranges::find(embeddings, key.name, &Input::name);
    if (key.kind != Kind::gradient || rows == embeddings.end()) continue;
    const double tolerance = on_basis.tolerance().of(*mismatch.expected);
    for (const Input& columns : embeddings) {
      const Array& vectors = on_basis.batch.steps[key.step].inputs.at(columns.name);
      PairMap map{.row_input = rows->name,
                  .column_input = columns.name,
                  .row_shards = shards_of(*rows, on_basis.test_case, key.step),
                  .column_shards = shards_of(columns, on_basis.test_case, key.step),
                  .expected = projected(mismatch.expected->value, vectors, tolerance),
                  .got = projected(mismatch.got->value, vectors, tolerance)};
      const double error = max_difference(map.expected.data, map.got.data);
      // Wrong signs read best, and then two inputs against each other. On a near tie the first
      // stays.
      const std::tuple rank(count_wrong_signs(map) > 0, rows->name != columns.name, error);
      if (error <= tolerance || (worst && rank <= worst_rank)) continue;
      worst_rank = rank;
      std::get<double>(worst_rank) *= 1.5;
      worst = std::move(map);
    }
  }
  return worst;
}

}  // namespace rankcheck
