#include "harness/case/edit.h"

#include <algorithm>
#include <functional>

#include "harness/case/precision.h"
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

int highest_id(const Case& test_case) {
  const std::vector<int> ids = row_ids(test_case);
  return ids.empty() ? -1 : std::ranges::max(ids);
}

void crop(std::span<const double> numbers, std::span<const std::int64_t> from,
          std::span<const std::int64_t> to, std::vector<double>& out) {
  if (to.empty()) {
    out.push_back(numbers.front());
    return;
  }
  const std::int64_t stride = elements_of(from.subspan(1));
  for (std::int64_t i = 0; i < to.front(); ++i) {
    crop(numbers.subspan(i * stride), from.subspan(1), to.subspan(1), out);
  }
}

bool refit_numbers(const Input& input, const Case& before, Case& after) {
  const Shape from = item_shape(input, before);
  const Shape to = item_shape(input, after);
  if (to.size() > from.size() ||
      !std::equal(to.begin(), to.end(), from.begin(), std::less_equal())) {
    return false;
  }
  std::vector<std::vector<double>>& rows = after.inputs.at(input.name).numbers;
  std::vector<std::vector<double>> kept(input.is_split() ? highest_id(after) + 1 : 1);
  for (const int id : input.is_split() ? row_ids(after) : std::vector{0}) {
    if (id >= std::ssize(rows) || std::ssize(rows[id]) != elements_of(from)) return false;
    kept[id].clear();
    crop(rows[id], from, to, kept[id]);
    if (!numbers_fit(input, after, kept[id])) return false;
  }
  rows = std::move(kept);
  return true;
}

}  // namespace

void set_dtype(Case& test_case, Dtype dtype) {
  test_case.dtype = dtype;
  if (!is_half(dtype)) test_case.mixed_precision = false;
  if (dtype != Dtype::float32) test_case.autocast.reset();
}

void resize_shards(Case& test_case, int step, const std::vector<int>& rows) {
  int next_id = highest_id(test_case) + 1;
  Step& resized = test_case.steps.at(step);
  resized.rows.resize(std::max(resized.rows.size(), rows.size()));
  std::vector<int> ids;
  for (int rank = 0; rank < std::ssize(rows); ++rank) {
    const int first = first_row(resized.rows, rank);
    for (int row = 0; row < rows[rank]; ++row) {
      ids.push_back(row < resized.rows[rank] ? resized.ids[first + row] : next_id++);
    }
  }
  resized.rows = rows;
  resized.ids = std::move(ids);
}

void set_gaussian_values(Case& test_case) {
  for (auto& [name, values] : test_case.inputs) values = {.layout = values.layout};
}

void remove_rank(Case& test_case, int rank) {
  if (test_case.group_size == test_case.world_size()) --test_case.group_size;
  for (Step& step : test_case.steps) {
    const auto first = step.ids.begin() + first_row(step.rows, rank);
    step.ids.erase(first, first + step.rows[rank]);
    step.rows.erase(step.rows.begin() + rank);
  }
}

void set_axis(Case& test_case, const std::string& axis, int size) {
  if (axis != kDataAxis) {
    test_case.axis_sizes.at(axis) = size;
    return;
  }
  for (int step = 0; step < std::ssize(test_case.steps); ++step) {
    std::vector<int> rows = test_case.steps[step].rows;
    const int most = std::ranges::max(rows);
    rows.resize(size, most);
    if (total_rows(rows) == 0) rows.back() = most;
    resize_shards(test_case, step, rows);
  }
}

Case on_one_rank(Case test_case) {
  test_case.group_size = test_case.node_size = 0;
  for (Step& step : test_case.steps) step.rows = {total_rows(step.rows)};
  for (auto& [axis, size] : test_case.axis_sizes) size = 1;
  return test_case;
}

Case shard_alone(const Case& test_case, int rank) {
  Case alone = test_case;
  alone.group_size = 0;
  for (Step& step : alone.steps) {
    const auto first = step.ids.begin() + first_row(step.rows, rank);
    step.ids = std::vector(first, first + step.rows[rank]);
    step.rows = {int{step.rows[rank]}};
  }
  return alone;
}

void refit(const Signature& signature, const Case& before, Case& after) {
  for (const Input& input : signature.inputs) {
    const auto values = after.inputs.find(input.name);
    if (values == after.inputs.end() || values->second.recipe != Recipe::listed) continue;
    if (!refit_numbers(input, before, after)) values->second = {.layout = values->second.layout};
  }
}

}  // namespace rankcheck
