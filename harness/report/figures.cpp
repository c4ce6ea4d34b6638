#include "harness/report/figures.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "harness/case/values.h"
#include "harness/report/table.h"
#include "harness/report/words/numbers.h"

namespace rankcheck {
namespace {

// Longer lists are summed up. The case file has them whole.
constexpr std::size_t kMostRanksListed = 16;
constexpr std::size_t kMostStretchesListed = 4;

std::string range_of_rows(std::span<const Step> steps) {
  int least = steps.front().rows.front();
  int most = least;
  for (const Step& step : steps) {
    least = std::min(least, std::ranges::min(step.rows));
    most = std::max(most, std::ranges::max(step.rows));
  }
  return (least < most ? fmt::format("{} to ", least) : "") + counted(most, "row") + " a rank";
}

std::string describe(const Step& step) {
  std::string rows = fmt::format("rows {}", step.rows);
  if (std::ranges::min(step.rows) == std::ranges::max(step.rows)) {
    rows = counted(step.rows.front(), "row") + (step.rows.size() > 1 ? " each" : "");
  } else if (step.rows.size() > kMostRanksListed) {
    rows = range_of_rows({&step, 1});
  }
  return step.eval ? rows + " in eval mode" : rows;
}

void add_dims(const Case& test_case, std::vector<std::string>& parts) {
  for (const auto& [name, size] : test_case.dims) parts.push_back(fmt::format("{}={}", name, size));
}

// "4 ranks as dp=2 x tp=2"
std::string describe_world(const Case& test_case) {
  std::vector<std::string> axes;
  axes.reserve(test_case.axes.size());
  for (const std::string& axis : test_case.axes) {
    axes.push_back(fmt::format("{}={}", axis, test_case.size_of_axis(axis)));
  }
  const std::string ranks = counted(test_case.world_size(), "rank");
  return axes.empty() ? ranks : fmt::format("{} as {}", ranks, fmt::join(axes, " x "));
}

bool has_data_axis(const Case& test_case) {
  return test_case.axes.empty() || has_item(test_case.axes, kDataAxis);
}

char symbol(double value) {
  if (value == 0) return '.';
  return value < 0 ? 'A' : 'r';
}

// One line of a grid. With `against`, what differs from it in strength alone is starred.
std::string grid_line(const Array& row, const std::vector<int>& shards, const Array* against) {
  constexpr double kSameStrength = 1e-3;
  std::vector<std::string> blocks;
  std::size_t column = 0;
  for (const int count : shards) {
    std::string& block = blocks.emplace_back();
    for (int i = 0; i < count; ++i, ++column) {
      const double value = row.data[column];
      const double other = against == nullptr ? value : against->data[column];
      const bool starred = symbol(value) == symbol(other) &&
                           std::abs(value - other) > kSameStrength * std::abs(other);
      block += {symbol(value), starred ? '*' : ' '};
    }
  }
  return fmt::format("{}", fmt::join(blocks, "| "));
}

}  // namespace

std::string describe(const Case& test_case) {
  std::vector<std::string> steps;
  for (auto step = test_case.steps.begin(); step != test_case.steps.end();) {
    const std::string text = describe(*step);
    const auto first = step;
    while (step != test_case.steps.end() && describe(*step) == text) ++step;
    steps.push_back(step - first == 1 ? text : fmt::format("{} for {} steps", text, step - first));
  }
  if (steps.size() > kMostStretchesListed) {
    const bool evaluates = std::ranges::any_of(test_case.steps, &Step::eval);
    steps = {fmt::format("{} steps of {}{}", test_case.steps.size(), range_of_rows(test_case.steps),
                         evaluates ? ", some in eval mode" : "")};
  }
  std::vector<std::string> parts{describe_world(test_case)};
  if (has_data_axis(test_case)) {
    parts.push_back(fmt::format("{}", fmt::join(steps, " then ")));
  } else if (test_case.steps.size() > 1) {
    parts.push_back(counted(std::ssize(test_case.steps), "step"));
  }
  if (test_case.group_size > 0) parts.push_back(fmt::format("groups of {}", test_case.group_size));
  if (test_case.nodes() > 1) parts.push_back(counted(test_case.nodes(), "node"));
  add_dims(test_case, parts);
  for (const auto& [name, value] : test_case.options) parts.push_back(name + " " + name_of(value));
  parts.push_back(name_of(test_case.dtype) +
                  (test_case.mixed_precision ? " with float32 parameters" : ""));
  if (test_case.autocast) parts.push_back("autocast to " + name_of(*test_case.autocast));
  for (const auto& [name, values] : test_case.inputs) {
    if (is_special(values.recipe)) parts.push_back(name + " " + name_of(values.recipe));
    if (values.layout != Layout::contiguous) parts.push_back(name + " " + name_of(values.layout));
  }
  if (test_case.upstream_layout != Layout::contiguous) {
    parts.push_back("upstream gradient " + name_of(test_case.upstream_layout));
  }
  if (test_case.schedule != 0) parts.push_back(fmt::format("schedule {}", test_case.schedule));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_size(const Case& test_case) {
  std::vector<std::string> parts{describe_world(test_case)};
  if (has_data_axis(test_case)) parts.push_back(counted(total_rows(test_case.rows()), "row"));
  add_dims(test_case, parts);
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string draw(const Exhibit& exhibit) {
  if (!exhibit.pieces.empty()) return aligned(exhibit.pieces);
  constexpr int kMostRows = 12;
  const int digits = digits_for(exhibit.expected, exhibit.got);
  const double size = std::max(max_abs(exhibit.expected), max_abs(exhibit.got));
  const int rows = total_rows(exhibit.rows);
  const auto row_of = [&](const Array& array, int row) {
    const std::int64_t fold = array.shape.front() / rows;
    return slice_rows(array, row * fold, fold);
  };
  Table table{{""}};
  for (const auto& [name, values] : exhibit.inputs) table[0].push_back(name);
  if (exhibit.by_row) table[0].insert(table[0].end(), {exhibit.label + ": expected", "got"});
  for (int rank = 0, row = 0; rank < std::ssize(exhibit.rows); ++rank) {
    for (int own = 0; own < exhibit.rows[rank]; ++own, ++row) {
      std::vector<std::string>& line =
          table.emplace_back(1, own == 0 ? fmt::format("rank {}", rank) : "");
      for (const auto& [name, values] : exhibit.inputs) {
        line.push_back(numbers_in_words(row_of(values, row), 6, 0));
      }
      if (!exhibit.by_row) continue;
      const auto [expected, got] =
          side_by_side(row_of(exhibit.expected, row), row_of(exhibit.got, row), digits, size);
      line.insert(line.end(), {expected, got});
    }
  }
  std::string text = table[0].size() > 1 && rows <= kMostRows ? aligned(table) : "";
  if (exhibit.by_row || exhibit.expected.data.empty()) return text;
  const auto [expected, got] = side_by_side(exhibit.expected, exhibit.got, digits, size);
  return text + fmt::format("{}: expected {}, got {}\n", exhibit.label, expected, got);
}

std::string draw(const PairMap& map) {
  Table table{{"", "expected", "got"}};
  for (int rank = 0, row = 0; rank < std::ssize(map.row_shards); ++rank) {
    for (int own = 0; own < map.row_shards[rank]; ++own, ++row) {
      const Array expected = slice_rows(map.expected, row, 1);
      table.push_back({own == 0 ? fmt::format("rank {}", rank) : "",
                       grid_line(expected, map.column_shards, nullptr),
                       grid_line(slice_rows(map.got, row, 1), map.column_shards, &expected)});
    }
  }
  return fmt::format(
      "Pair map of {} (down) and {} (across): A attracts, r repels, . is ignored, * wrong "
      "strength\n{}",
      map.row_input, map.column_input, indented(aligned(table), 2));
}

}  // namespace rankcheck
