#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <regex>
#include <set>
#include <sstream>

#include "harness/base/text.h"
#include "harness/case/limits.h"
#include "rankcheck/errors.h"
#include "rankcheck/signature.h"

// Reads layouts such as "n/dp,cp h/tp 3".
namespace rankcheck {
namespace {

bool is_name(const std::string& word) {
  static const std::regex name(R"([A-Za-z_\x80-\xff][\w\x80-\xff]*)");
  return std::regex_match(word, name);
}

std::vector<std::string> parts_of(const std::string& text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

Extent read_size(const std::string& text, const std::string& word) {
  if (is_name(text)) return text;
  std::int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error == std::errc() && end == text.data() + text.size() && size >= 1 &&
      size <= limits::kElements) {
    return size;
  }
  throw UsageError(fmt::format(
      R"(cannot read '{}' as a dim; write a name or a size of 1 or more, with spaces between dims, )"
      R"(as in "n h/tp 3")",
      word));
}

void read_dim(const std::string& word, Input& input, std::set<std::string>& used) {
  const std::vector<std::string> parts = parts_of(word, '/');
  if (parts.size() > 2) {
    throw UsageError(fmt::format("'{}' has more than one slash; for two axes write {}/{},{}", word,
                                 parts[0], parts[1], parts[2]));
  }
  input.dims.push_back(read_size(parts[0], word));
  std::vector<std::string>& axes = input.sharding.splits.emplace_back();
  if (parts.size() == 2) axes = parts_of(parts[1], ',');
  for (const std::string& axis : axes) {
    if (!is_name(axis)) {
      throw UsageError(fmt::format(
          "'{}' needs the name of an axis after the slash and after each comma, with no spaces, as "
          "in h/tp or n/dp,cp",
          word));
    }
    if (!used.insert(axis).second) {
      throw UsageError(
          fmt::format("'{}' uses the axis {} a second time; an axis splits one dim, so remove one",
                      word, axis));
    }
  }
}

void read_partial(std::string text, const std::set<std::string>& used, Sharding& sharding) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  for (std::string axis; words >> axis;) {
    if (!is_name(axis)) {
      throw UsageError(fmt::format(R"(cannot read '{}' as an axis; write partial="tp")", axis));
    }
    if (used.contains(axis)) {
      throw UsageError(fmt::format(
          "it is both split and partial along {}; remove /{} or the partial", axis, axis));
    }
    if (!has_item(sharding.partial, axis)) sharding.partial.push_back(axis);
  }
}

std::string zigzag_axis(const std::string& order, std::set<std::string> axes) {
  const std::vector<std::string> parts = parts_of(order, '/');
  if (parts[0] != "zigzag" || parts.size() > 2) {
    throw UsageError(fmt::format(R"(there is no order '{}'; write order="zigzag")", order));
  }
  if (axes.empty()) throw UsageError("a zigzag order needs a split dim, such as s/cp");
  if (parts.size() == 2 && axes.contains(parts[1])) return parts[1];
  if (parts.size() == 1 && axes.contains("cp")) return "cp";
  if (axes.size() > 1) axes.erase(kDataAxis);
  if (parts.size() == 1 && axes.size() == 1) return *axes.begin();
  throw UsageError(fmt::format(R"('{}' must name one of its axes, {}; write order="zigzag/{}")",
                               order, fmt::join(axes, " or "), *axes.begin()));
}

Input with_layout(Input input, const std::string& layout, const TensorTraits& traits) {
  constexpr std::size_t kLongest = 400;
  try {
    if (layout.size() > kLongest) throw UsageError("it is over 400 letters long; use short names");
    std::istringstream words(layout);
    std::set<std::string> used;
    for (std::string word; words >> word;) read_dim(word, input, used);
    if (std::ssize(input.dims) > limits::kDims) {
      throw UsageError(
          fmt::format("it has {} dims, and the limit is {}", input.dims.size(), limits::kDims));
    }
    read_partial(traits.partial, used, input.sharding);
    if (!traits.order.empty()) input.sharding.zigzag = zigzag_axis(traits.order, used);
  } catch (const UsageError& error) {
    input.problem = fmt::format("in the layout \"{:.80}\", {}", layout, error.what());
  }
  return input;
}

}  // namespace

Input tensor(std::string name, const std::string& layout, const TensorTraits& traits) {
  return with_layout({.name = std::move(name), .kind = Input::Kind::tensor, .grad = traits.grad},
                     layout, traits);
}

Input integers(std::string name, const std::string& layout, Extent below,
               std::optional<std::int64_t> ignore, const std::string& order) {
  return with_layout({.name = std::move(name),
                      .kind = Input::Kind::integers,
                      .classes = std::move(below),
                      .ignore = ignore},
                     layout, {.order = order});
}

}  // namespace rankcheck
