#include "harness/case/json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "harness/base/json_field.h"
#include "harness/base/text.h"
#include "harness/case/limits.h"
#include "harness/case/mesh.h"
#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

Json option_to_json(const Option& option) {
  return std::visit(
      []<typename Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, std::monostate>) {
          return Json();
        } else {
          return Json(value);
        }
      },
      option);
}

void write_step(const Mesh& mesh, const Step& step, int first_id, Json& json) {
  Json& rows = json["rows"] = Json::array();
  for (int rank = 0; rank < size_of(mesh); ++rank) {
    rows.push_back(step.rows[position_along(mesh, {kDataAxis}, rank)]);
  }
  std::vector<int> in_order(step.ids.size());
  std::iota(in_order.begin(), in_order.end(), first_id);
  if (step.ids != in_order) json["row_ids"] = step.ids;
  if (step.eval) json["eval"] = true;
}

Json values_to_json(const Values& values) {
  Json json = Json::object();
  if (values.recipe == Recipe::listed) {
    json["numbers"] = values.numbers;
  } else {
    json["recipe"] = name_of(values.recipe);
  }
  if (values.layout != Layout::contiguous) json["layout"] = name_of(values.layout);
  return json;
}

// A file has an entry for each rank, and a case one for each position along `dp`.
std::vector<int> read_rows(const Field& field, const Mesh& mesh) {
  std::vector<int> by_rank = field.wholes(limits::kWorldSize, limits::kTotalRows);
  if (mesh.empty()) return by_rank;
  if (std::ssize(by_rank) != size_of(mesh)) {
    field.reject(fmt::format("a list of {}, one for each rank of the mesh", size_of(mesh)));
  }
  std::vector<int> rows;
  for (const int rank : ranks_along(mesh, {kDataAxis}, 0)) rows.push_back(by_rank[rank]);
  for (int rank = 0; rank < size_of(mesh); ++rank) {
    if (by_rank[rank] == rows[position_along(mesh, {kDataAxis}, rank)]) continue;
    field.reject("equal on ranks that have the same position along dp");
  }
  return rows;
}

Mesh read_mesh(const Field& root, Case& test_case) {
  const std::optional<Field> field = root.find("mesh");
  if (!field) return {};
  Mesh mesh;
  for (const auto& [axis, size] : field->members()) {
    mesh.emplace_back(axis, size.whole(1, limits::kWorldSize));
    if (std::ssize(mesh) > limits::kAxes || size_of(mesh) > limits::kWorldSize) {
      field->reject(
          fmt::format("at most {} axes, with {} ranks in all", limits::kAxes, limits::kWorldSize));
    }
    test_case.axes.push_back(axis);
    if (axis != kDataAxis) test_case.axis_sizes.insert(mesh.back());
  }
  return mesh;
}

void read_step(const Field& field, const Mesh& mesh, Case& test_case) {
  int first_id = 0;
  for (const Step& earlier : test_case.steps) first_id += total_rows(earlier.rows);
  const Field rows = field.at("rows");
  Step step{.rows = read_rows(rows, mesh)};
  const int total = total_rows(step.rows);
  if (total < 1 || total > limits::kTotalRows) {
    rows.reject(fmt::format("a list that adds up to between 1 and {}", limits::kTotalRows));
  }
  if (!test_case.steps.empty() && step.rows.size() != test_case.rows().size()) {
    rows.reject("as long as the first step's");
  }
  step.ids.resize(total);
  std::iota(step.ids.begin(), step.ids.end(), first_id);
  if (const auto ids = field.find("row_ids")) {
    step.ids = ids->wholes(limits::kTotalRows, limits::kTotalRows * limits::kSteps);
    if (std::ssize(step.ids) != total) ids->reject(fmt::format("a list of {}, one a row", total));
  }
  if (const auto eval = field.find("eval")) step.eval = eval->flag();
  test_case.steps.push_back(std::move(step));
}

Values read_values(const Field& field) {
  field.allow_only({"recipe", "numbers", "layout"});
  Values values;
  if (const auto layout = field.find("layout")) values.layout = parse_layout(layout->text());
  if (const auto recipe = field.find("recipe")) values.recipe = parse_recipe(recipe->text());
  if (const auto numbers = field.find("numbers")) {
    if (field.find("recipe") && values.recipe != Recipe::listed) {
      field.reject("given by numbers or by a recipe, not both");
    }
    values.recipe = Recipe::listed;
    for (const Field& row : numbers->items(std::size_t{limits::kTotalRows} * limits::kSteps)) {
      values.numbers.push_back(row.numbers());
    }
  }
  return values;
}

void read_arguments(const Field& root, Case& test_case) {
  if (const auto dims = root.find("dims")) {
    for (const auto& [name, size] : dims->members()) {
      test_case.dims[name] = size.whole(1, limits::kElements);
    }
  }
  if (const auto options = root.find("options")) {
    for (const auto& [name, value] : options->members()) test_case.options[name] = value.option();
  }
  if (const auto inputs = root.find("inputs")) {
    for (const auto& [name, values] : inputs->members()) {
      test_case.inputs[name] = read_values(values);
    }
  }
}

}  // namespace

Json case_to_json(const Case& test_case) {
  Json json{{"format", kCaseFormat}};
  const Mesh mesh = mesh_of(test_case);
  for (const std::string& axis : test_case.axes) json["mesh"][axis] = test_case.size_of_axis(axis);
  int first_id = 0;
  for (const Step& step : test_case.steps) {
    const bool first = &step == &test_case.steps.front();
    write_step(mesh, step, first_id, first ? json : json["later_steps"].emplace_back());
    first_id += total_rows(step.rows);
  }
  json["dims"] = test_case.dims;
  json["dtype"] = name_of(test_case.dtype);
  if (test_case.mixed_precision) json["mixed_precision"] = true;
  if (test_case.autocast) json["autocast"] = name_of(*test_case.autocast);
  if (test_case.group_size > 0) json["group_size"] = test_case.group_size;
  if (test_case.nodes() > 1) json["node_size"] = test_case.ranks_per_node();
  for (const auto& [name, value] : test_case.options) json["options"][name] = option_to_json(value);
  for (const auto& [name, values] : test_case.inputs) json["inputs"][name] = values_to_json(values);
  if (test_case.upstream_layout != Layout::contiguous) {
    json["upstream_layout"] = name_of(test_case.upstream_layout);
  }
  json["seed"] = test_case.seed;
  json["schedule"] = test_case.schedule;
  return json;
}

Case case_from_json(const Json& json) {
  constexpr std::int64_t kLargestSeed = std::numeric_limits<std::uint32_t>::max();
  const Field root(json, "", "a case");
  if (const std::int64_t format = root.at("format").whole(1, kLargestSeed); format > kCaseFormat) {
    throw UsageError(fmt::format("its format is {}, and this rankcheck reads up to {}; upgrade it",
                                 format, kCaseFormat));
  }
  root.allow_only({"format", "rows", "row_ids", "eval", "later_steps", "dims", "dtype",
                   "mixed_precision", "autocast", "group_size", "options", "inputs",
                   "upstream_layout", "seed", "schedule", "node_size", "mesh"});
  Case test_case;
  const Mesh mesh = read_mesh(root, test_case);
  read_step(root, mesh, test_case);
  if (const auto later = root.find("later_steps")) {
    for (const Field& step : later->items(limits::kSteps - 1)) {
      step.allow_only({"rows", "row_ids", "eval"});
      read_step(step, mesh, test_case);
    }
  }
  read_arguments(root, test_case);
  test_case.dtype = parse_dtype(root.at("dtype").text());
  if (const auto mixed = root.find("mixed_precision")) test_case.mixed_precision = mixed->flag();
  if (const auto autocast = root.find("autocast")) {
    test_case.autocast = parse_dtype(autocast->text());
  }
  if (const auto size = root.find("group_size")) {
    test_case.group_size = static_cast<int>(size->whole(1, test_case.world_size()));
    if (test_case.world_size() % test_case.group_size != 0) {
      size->reject("a divisor of the number of ranks");
    }
  }
  if (const auto size = root.find("node_size")) {
    const auto ranks = static_cast<int>(size->whole(1, test_case.world_size()));
    if (test_case.world_size() % ranks != 0) size->reject("a divisor of the number of ranks");
    if (ranks < test_case.world_size()) test_case.node_size = ranks;
  }
  if (const auto layout = root.find("upstream_layout")) {
    test_case.upstream_layout = parse_layout(layout->text());
  }
  if (const auto seed = root.find("seed")) test_case.seed = seed->whole(0, kLargestSeed);
  if (const auto order = root.find("schedule")) test_case.schedule = order->whole(0, kLargestSeed);
  return test_case;
}

}  // namespace rankcheck
