#include "cli/flag_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include "harness/base/text.h"
#include "harness/case/limits.h"
#include "harness/case/names.h"
#include "harness/oracle/property.h"

#include <regex>

namespace rankcheck {
namespace {

using Span = std::pair<std::int64_t, std::int64_t>;

// Separated by commas or spaces.
std::vector<std::string> items_of(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::vector<std::string> items{std::istream_iterator<std::string>(words), {}};
  if (items.empty()) throw UsageError("the list is empty");
  return items;
}

Span parse_span(const std::string& item, std::int64_t least, std::int64_t most) {
  const char* const end = item.data() + item.size();
  Span span;
  std::from_chars_result read = std::from_chars(item.data(), end, span.first);
  span.second = span.first;
  if (read.ec == std::errc() && read.ptr != end && *read.ptr == '-') {
    read = std::from_chars(read.ptr + 1, end, span.second);
  }
  if (read.ec != std::errc() || read.ptr != end) {
    throw UsageError(
        fmt::format("cannot read '{}'; write whole numbers and ranges, as in 2,3,5-8", item));
  }
  if (span.first > span.second) {
    throw UsageError(
        fmt::format("the range {} is empty; write {}-{}", item, span.second, span.first));
  }
  if (span.first < least || span.second > most) {
    throw UsageError(
        fmt::format("{} is out of range; write numbers from {} to {}", item, least, most));
  }
  return span;
}

Domain domain_of(const std::vector<Span>& spans) {
  constexpr std::int64_t kMostListed = 4096;
  if (spans.size() == 1) return whole_between(spans.front().first, spans.front().second);
  std::set<Option> sizes;
  for (const auto& [low, high] : spans) {
    if (high - low > kMostListed) {
      throw UsageError(fmt::format("give the wide range {}-{} by itself", low, high));
    }
    for (std::int64_t size = low; size <= high; ++size) sizes.insert(size);
  }
  return one_of({sizes.begin(), sizes.end()});
}

std::map<std::string, Domain> parse_sizes(const std::string& text, std::string_view what,
                                          std::int64_t most) {
  std::map<std::string, std::vector<Span>> spans;
  std::string name;
  for (const std::string& item : items_of(text)) {
    const std::size_t equals = item.find('=');
    if (equals != std::string::npos) name = item.substr(0, equals);
    if (name.empty()) throw UsageError(fmt::format("'{}' names no {}", item, what));
    spans[name].push_back(parse_span(item.substr(equals + 1), 1, most));
  }
  std::map<std::string, Domain> sizes;
  for (const auto& [each, its_spans] : spans) sizes[each] = domain_of(its_spans);
  return sizes;
}

}  // namespace

std::vector<int> parse_numbers(const std::string& text, int least, int most) {
  std::set<int> numbers;
  for (const std::string& item : items_of(text)) {
    const auto [low, high] = parse_span(item, least, most);
    for (auto number = static_cast<int>(low); number <= high; ++number) numbers.insert(number);
  }
  return {numbers.begin(), numbers.end()};
}

Seconds parse_duration(const std::string& text) {
  static const std::map<std::string, double> units{{"", 1},     {"ms", 1e-3}, {"s", 1},
                                                   {"sec", 1},  {"m", 60},    {"min", 60},
                                                   {"h", 3600}, {"d", 86400}};
  double total = 0;
  for (std::string_view rest = text; !rest.empty();) {
    double count = 0;
    const auto [after, error] =
        std::from_chars(rest.begin(), rest.end(), count, std::chars_format::fixed);
    rest.remove_prefix(after - rest.begin());
    std::string unit(rest.substr(0, rest.find_first_of("0123456789")));
    rest.remove_prefix(unit.size());
    std::erase(unit, ' ');
    const auto factor = units.find(lower_case(unit));
    total += error == std::errc() && factor != units.end() ? count * factor->second : std::nan("");
  }
  if (!std::isfinite(total) || total <= 0) {
    throw UsageError(fmt::format(
        "cannot read '{}' as a time above zero; write one such as 90s, 5m or 8h", text));
  }
  return Seconds(total);
}

std::map<std::string, Domain> parse_dims(const std::string& text) {
  return parse_sizes(text, "dim; write one such as d=16 or d=1-64", limits::kElements);
}

std::map<std::string, Domain> parse_mesh(const std::string& text) {
  return parse_sizes(text, "axis; write one such as tp=2 or dp=2,tp=1-4", limits::kWorldSize);
}

std::vector<Dtype> parse_dtypes(const std::string& text) {
  std::vector<Dtype> dtypes;
  std::ranges::transform(items_of(text), std::back_inserter(dtypes), parse_dtype);
  return dtypes;
}

std::set<std::string> parse_properties(const std::string& text) {
  const std::vector<std::string> items = items_of(lower_case(text));
  for (const std::string& item : items) {
    if (has_item(property_names(), item)) continue;
    throw UsageError(fmt::format("unknown property '{}'; use one of {}", item,
                                 fmt::join(property_names(), ", ")));
  }
  return {items.begin(), items.end()};
}

Shard parse_shard(const std::string& text) {
  static const std::regex form(R"( *(\d{1,6}) */ *(\d{1,6}) *)");
  std::smatch parts;
  if (!std::regex_match(text, parts, form) ||
      std::stoi(parts[2]) < std::max(1, std::stoi(parts[1]))) {
    throw UsageError(fmt::format("cannot read '{}'; write 2/8 for the second of eight", text));
  }
  return {.index = std::stoi(parts[1]) % std::stoi(parts[2]), .count = std::stoi(parts[2])};
}

double parse_score(const std::string& text) {
  double score = -1;
  const std::string_view rest(std::from_chars(text.data(), text.data() + text.size(), score).ptr);
  if (rest == "%" || score > 1) score /= 100;
  const bool is_share = score >= 0 && score <= 1;
  if ((!rest.empty() && rest != "%") || !is_share) {
    throw UsageError(fmt::format("cannot read '{}'; write a share such as 95% or 0.95", text));
  }
  return score;
}

}  // namespace rankcheck
