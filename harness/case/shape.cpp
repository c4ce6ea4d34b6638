#include "harness/case/shape.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "harness/base/text.h"

namespace rankcheck {

int total_rows(const std::vector<int>& rows) {
  return std::accumulate(rows.begin(), rows.end(), 0);
}

int first_row(const std::vector<int>& rows, int rank) {
  return std::accumulate(rows.begin(), rows.begin() + rank, 0);
}

bool is_uneven(const Case& test_case) {
  return std::ranges::any_of(test_case.steps, [](const Step& step) {
    return std::ranges::adjacent_find(step.rows, std::not_equal_to<>()) != step.rows.end();
  });
}

bool has_empty_rank(const Case& test_case) {
  return std::ranges::any_of(test_case.steps,
                             [](const Step& step) { return has_item(step.rows, 0); });
}

int most_rows(const Case& test_case) {
  int most = 0;
  for (const Step& step : test_case.steps) most = std::max(most, total_rows(step.rows));
  return most;
}

bool has_strided_input(const Case& test_case) {
  return std::ranges::any_of(test_case.inputs, [](const auto& input) {
    return input.second.layout != Layout::contiguous;
  });
}

std::int64_t size_of(const Extent& extent, const Case& test_case) {
  const auto* name = std::get_if<std::string>(&extent);
  return name != nullptr ? test_case.dims.at(*name) : std::get<std::int64_t>(extent);
}

std::vector<Extent> active_dims(const Input& input, const Case& test_case) {
  if (!input.form.used_dims) return input.dims;
  return {input.dims.begin(), input.dims.begin() + input.form.used_dims(test_case)};
}

bool is_active(const std::string& dim, const Signature& signature, const Case& test_case) {
  bool named = false;
  for (const Input& input : signature.inputs) {
    if (has_item(active_dims(input, test_case), Extent(dim))) return true;
    named = named || has_item(input.dims, Extent(dim));
  }
  return !named;
}

Shape item_shape(const Input& input, const Case& test_case) {
  Shape shape;
  for (const Extent& extent : active_dims(input, test_case)) {
    shape.push_back(size_of(extent, test_case));
  }
  return shape;
}

std::int64_t fold_of(const Input& input, const Case& test_case) {
  return input.form.merges_first_dim ? size_of(input.dims.front(), test_case) : 1;
}

double input_elements(const Signature& signature, const Case& test_case) {
  double elements = 0;
  for (const Input& input : signature.inputs) {
    if (!input.is_tensor()) continue;
    double product = input.is_split() ? most_rows(test_case) : 1;
    for (const std::int64_t size : item_shape(input, test_case)) {
      product *= static_cast<double>(size);
    }
    elements += product;
  }
  return elements;
}

bool numbers_fit(const Input& input, const Case& test_case, const std::vector<double>& numbers) {
  if (input.is_integer()) {
    const Domain classes = whole_between(0, size_of(input.classes, test_case) - 1);
    const auto is_pad = [&](double value) {
      return input.pad && value == static_cast<double>(*input.pad);
    };
    return !is_pad(numbers.front()) && std::ranges::is_partitioned(numbers, std::not_fn(is_pad)) &&
           std::ranges::all_of(numbers, [&](double v) {
             return is_pad(v) || classes.contains(v) || input.ignore == v;
           });
  }
  if (input.domain) {
    return std::ranges::all_of(numbers, [&](double v) { return input.domain->contains(v); });
  }
  if (!input.unit) return true;
  const auto width = static_cast<std::ptrdiff_t>(item_shape(input, test_case).back());
  for (auto first = numbers.begin(); first != numbers.end(); first += width) {
    if (std::count(first, first + width, 0.0) == width) return false;
  }
  return true;
}

std::vector<int> row_ids(const Case& test_case) {
  std::vector<int> ids;
  for (const Step& step : test_case.steps) ids.insert(ids.end(), step.ids.begin(), step.ids.end());
  return ids;
}

void number_rows(Case& test_case) {
  int next = 0;
  for (Step& step : test_case.steps) {
    step.ids.resize(total_rows(step.rows));
    for (int& id : step.ids) id = next++;
  }
}

}  // namespace rankcheck
