#include "harness/base/json_field.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>

namespace rankcheck {

void Field::reject(std::string_view wanted) const {
  throw UsageError(
      fmt::format("{} must be {}", path_.empty() ? std::string(whole_) : path_, wanted));
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (!json_->is_object()) reject("an object");
  std::vector<std::pair<std::string, Field>> all;
  for (const auto& [key, value] : json_->items())
    all.emplace_back(key, Field(value, child(key), whole_));
  return all;
}

void Field::allow_only(const std::vector<std::string>& keys) const {
  for (const auto& [key, value] : members()) {
    if (has_item(keys, key)) continue;
    throw UsageError(
        fmt::format("unknown field {}; the fields are {}", child(key), fmt::join(keys, ", ")));
  }
}

std::optional<Field> Field::find(const std::string& key) const {
  if (!json_->is_object()) reject("an object");
  if (!json_->contains(key)) return std::nullopt;
  return Field(json_->at(key), child(key), whole_);
}

Field Field::at(const std::string& key) const {
  if (const auto found = find(key)) return *found;
  throw UsageError(fmt::format("the field {} is missing", child(key)));
}

std::vector<Field> Field::items(std::size_t most) const {
  if (!json_->is_array()) reject("a list");
  if (json_->size() > most) reject(fmt::format("a list of at most {}", most));
  std::vector<Field> all;
  for (const Json& item : *json_) {
    all.emplace_back(item, fmt::format("{}[{}]", path_, all.size()), whole_);
  }
  return all;
}

std::int64_t Field::whole(std::int64_t low, std::int64_t high) const {
  const double value = json_->is_number() ? json_->get<double>() : std::nan("");
  if (value != std::floor(value) || value < static_cast<double>(low) ||
      value > static_cast<double>(high)) {
    reject(fmt::format("a whole number from {} to {}", low, high));
  }
  return static_cast<std::int64_t>(value);
}

std::vector<int> Field::wholes(std::size_t most, int high) const {
  std::vector<int> all;
  for (const Field& item : items(most)) all.push_back(static_cast<int>(item.whole(0, high)));
  return all;
}

std::vector<double> Field::numbers() const {
  if (!json_->is_array() || !std::ranges::all_of(*json_, &Json::is_number)) {
    reject("a list of numbers");
  }
  return json_->get<std::vector<double>>();
}

bool Field::flag() const {
  if (!json_->is_boolean()) reject("true or false");
  return json_->get<bool>();
}

std::string Field::text() const {
  if (!json_->is_string()) reject("a string");
  return json_->get<std::string>();
}

Option Field::option() const {
  if (json_->is_null()) return {};
  if (json_->is_boolean()) return flag();
  if (json_->is_number_integer()) return json_->get<std::int64_t>();
  if (json_->is_number()) return json_->get<double>();
  if (!json_->is_string()) reject("a number, a string, true, false or null");
  return text();
}

std::string Field::child(const std::string& key) const {
  return path_.empty() ? key : path_ + "." + key;
}

double Field::number() const {
  if (!json_->is_number()) reject("a number");
  return json_->get<double>();
}

}  // namespace rankcheck
