#include "harness/case/json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "harness/case/limits.h"
#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "harness/base/text.h"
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

void write_step(const Step& step, int first_id, Json& json) {
  json["rows"] = step.rows;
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

// A JSON value that knows its place in the file, for error messages.
class Field {
 public:
  Field(const Json& json, std::string path) : json_(&json), path_(std::move(path)) {}

  [[noreturn]] void reject(std::string_view wanted) const {
    throw UsageError(fmt::format("{} must be {}", path_.empty() ? "a case" : path_, wanted));
  }

  [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const {
    if (!json_->is_object()) reject("an object");
    std::vector<std::pair<std::string, Field>> all;
    for (const auto& [key, value] : json_->items()) all.emplace_back(key, Field(value, child(key)));
    return all;
  }

  void allow_only(const std::vector<std::string>& keys) const {
    for (const auto& [key, value] : members()) {
      if (has_item(keys, key)) continue;
      throw UsageError(
          fmt::format("unknown field {}; the fields are {}", child(key), fmt::join(keys, ", ")));
    }
  }

  [[nodiscard]] std::optional<Field> find(const std::string& key) const {
    if (!json_->is_object()) reject("an object");
    if (!json_->contains(key)) return std::nullopt;
    return Field(json_->at(key), child(key));
  }

  [[nodiscard]] Field at(const std::string& key) const {
    if (const auto found = find(key)) return *found;
    throw UsageError(fmt::format("the field {} is missing", child(key)));
  }

  [[nodiscard]] std::vector<Field> items(std::size_t most) const {
    if (!json_->is_array()) reject("a list");
    if (json_->size() > most) reject(fmt::format("a list of at most {}", most));
    std::vector<Field> all;
    for (const Json& item : *json_) {
      all.emplace_back(item, fmt::format("{}[{}]", path_, all.size()));
    }
    return all;
  }

  [[nodiscard]] std::int64_t whole(std::int64_t low, std::int64_t high) const {
    const double value = json_->is_number() ? json_->get<double>() : std::nan("");
    if (value != std::floor(value) || value < static_cast<double>(low) ||
        value > static_cast<double>(high)) {
      reject(fmt::format("a whole number from {} to {}", low, high));
    }
    return static_cast<std::int64_t>(value);
  }

  [[nodiscard]] std::vector<int> wholes(std::size_t most, int high) const {
    std::vector<int> all;
    for (const Field& item : items(most)) all.push_back(static_cast<int>(item.whole(0, high)));
    return all;
  }

  [[nodiscard]] std::vector<double> numbers() const {
    if (!json_->is_array() || !std::ranges::all_of(*json_, &Json::is_number)) {
      reject("a list of numbers");
    }
    return json_->get<std::vector<double>>();
  }

  [[nodiscard]] bool flag() const {
    if (!json_->is_boolean()) reject("true or false");
    return json_->get<bool>();
  }

  [[nodiscard]] std::string text() const {
    if (!json_->is_string()) reject("a string");
    return json_->get<std::string>();
  }

  [[nodiscard]] Option option() const {
    if (json_->is_null()) return {};
    if (json_->is_boolean()) return flag();
    if (json_->is_number_integer()) return json_->get<std::int64_t>();
    if (json_->is_number()) return json_->get<double>();
    if (!json_->is_string()) reject("a number, a string, true, false or null");
    return text();
  }

 private:
  [[nodiscard]] std::string child(const std::string& key) const {
    return path_.empty() ? key : path_ + "." + key;
  }

  const Json* json_;
  std::string path_;
};

void read_step(const Field& field, Case& test_case) {
  int first_id = 0;
  for (const Step& earlier : test_case.steps) first_id += total_rows(earlier.rows);
  const Field rows = field.at("rows");
  Step step{.rows = rows.wholes(limits::kWorldSize, limits::kTotalRows)};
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

void write_readable(const Json& json, const std::string& indent, std::string& out) {
  const auto dump = [](const Json& value) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  if (!json.is_structured() || json.empty()) {
    out += dump(json);
    return;
  }
  const bool one_line = json.is_array() && std::ranges::all_of(json, &Json::is_number);
  const std::string inner = indent + "  ";
  out += json.is_array() ? '[' : '{';
  bool first = true;
  for (const auto& [key, value] : json.items()) {
    if (!first) out += one_line ? ", " : ",";
    if (!one_line) out += '\n' + inner;
    if (json.is_object()) out += dump(key) + ": ";
    write_readable(value, inner, out);
    first = false;
  }
  if (!one_line) out += '\n' + indent;
  out += json.is_array() ? ']' : '}';
}

}  // namespace

Json case_to_json(const Case& test_case) {
  Json json{{"format", kCaseFormat}};
  int first_id = 0;
  for (const Step& step : test_case.steps) {
    const bool first = &step == &test_case.steps.front();
    write_step(step, first_id, first ? json : json["later_steps"].emplace_back());
    first_id += total_rows(step.rows);
  }
  json["dims"] = test_case.dims;
  json["dtype"] = name_of(test_case.dtype);
  if (test_case.mixed_precision) json["mixed_precision"] = true;
  if (test_case.autocast) json["autocast"] = name_of(*test_case.autocast);
  if (test_case.group_size > 0) json["group_size"] = test_case.group_size;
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
  const Field root(json, "");
  if (const std::int64_t format = root.at("format").whole(1, kLargestSeed); format > kCaseFormat) {
    throw UsageError(fmt::format("its format is {}, and this rankcheck reads up to {}; upgrade it",
                                 format, kCaseFormat));
  }
  root.allow_only({"format", "rows", "row_ids", "eval", "later_steps", "dims", "dtype",
                   "mixed_precision", "autocast", "group_size", "options", "inputs",
                   "upstream_layout", "seed", "schedule"});
  Case test_case;
  read_step(root, test_case);
  if (const auto later = root.find("later_steps")) {
    for (const Field& step : later->items(limits::kSteps - 1)) {
      step.allow_only({"rows", "row_ids", "eval"});
      read_step(step, test_case);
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
  if (const auto layout = root.find("upstream_layout")) {
    test_case.upstream_layout = parse_layout(layout->text());
  }
  if (const auto seed = root.find("seed")) test_case.seed = seed->whole(0, kLargestSeed);
  if (const auto order = root.find("schedule")) test_case.schedule = order->whole(0, kLargestSeed);
  return test_case;
}

std::string readable_json(const Json& json) {
  std::string out;
  write_readable(json, "", out);
  return out + '\n';
}

}  // namespace rankcheck
