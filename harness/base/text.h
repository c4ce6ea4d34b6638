#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

namespace rankcheck {

// "a", "a and b", "a, b and c". A long list is cut short, and says how much is left out.
std::string spoken_list(const std::vector<std::string>& items);

std::string lower_case(std::string_view text);
std::string capitalised(std::string text);

// "1 row", "2 rows".
std::string counted(std::int64_t count, std::string_view noun);

// "1-4, 8" for sorted numbers.
std::string spoken_ranges(const std::vector<int>& numbers);

// Shell-style matching. A pattern also matches itself, brackets and all.
bool glob_matches(const std::string& pattern, const std::string& name);

template <std::ranges::input_range Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& [key, value] : map) keys.push_back(key);
  return keys;
}

template <std::ranges::input_range Range, typename Value>
bool has_item(const Range& range, const Value& value) {
  return std::ranges::find(range, value) != std::ranges::end(range);
}

}  // namespace rankcheck
