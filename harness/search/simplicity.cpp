#include "harness/search/simplicity.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "harness/case/mesh.h"
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

double cost_of_option(const Domain& domain, const Option& value) {
  if (!domain.listed.empty()) {
    return static_cast<double>(std::ranges::find(domain.listed, value) - domain.listed.begin());
  }
  if (value == simplest(domain)) return 0;
  const double number = as_number(value).value_or(0);
  return domain.whole ? number : static_cast<double>(fmt::format("{}", number).size());
}

double cost_of_number(double number) {
  if (number == 0 || number == 1) return number;
  if (number == -1) return 2;
  return number == std::floor(number) ? 3 : 4;
}

double cost_of_values(const Values& values) {
  constexpr double kAnyRecipe = 1e9;
  if (values.recipe == Recipe::one_hot) return kAnyRecipe;
  if (values.recipe != Recipe::listed) return kAnyRecipe + static_cast<double>(values.recipe);
  double cost = 0;
  for (const std::vector<double>& row : values.numbers) {
    for (const double number : row) cost += cost_of_number(number);
  }
  return cost;
}

auto costs_of(const Space& space, const Case& test_case) {
  std::vector<int> shards;
  int evals = 0;
  for (const Step& step : test_case.steps) {
    shards.insert(shards.end(), step.rows.begin(), step.rows.end());
    evals += step.eval ? 1 : 0;
  }
  std::int64_t dims = 0;
  for (const auto& [name, size] : test_case.dims) dims += size;
  std::size_t axes = 0;
  for (const Input& input : space.signature.inputs) axes += active_dims(input, test_case).size();
  double options = 0;
  for (const auto& [name, domain] : space.options) {
    options += cost_of_option(domain, test_case.options.at(name));
  }
  int layouts = static_cast<int>(test_case.upstream_layout);
  double values = 0;
  for (const auto& [name, input] : test_case.inputs) {
    layouts += static_cast<int>(input.layout);
    values += cost_of_values(input);
  }
  const auto mesh_axes =
      std::ranges::count_if(mesh_of(test_case), [](const auto& axis) { return axis.second > 1; });
  return std::tuple(test_case.world_size(), mesh_axes, test_case.steps.size(), axes,
                    total_rows(shards), has_empty_rank(test_case), is_uneven(test_case), shards,
                    dims, test_case.group_size, test_case.node_size > 0, test_case.node_size, evals,
                    options, test_case.dtype, test_case.mixed_precision, test_case.autocast,
                    layouts, test_case.schedule, values);
}

}  // namespace

bool is_simpler(const Space& space, const Case& a, const Case& b) {
  return costs_of(space, a) < costs_of(space, b);
}

}  // namespace rankcheck
