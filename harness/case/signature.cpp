#include "rankcheck/signature.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rankcheck {

std::optional<double> as_number(const Option& option) {
  if (const auto* flag = std::get_if<bool>(&option)) return *flag ? 1 : 0;
  if (const auto* whole = std::get_if<std::int64_t>(&option)) return static_cast<double>(*whole);
  if (const auto* real = std::get_if<double>(&option)) return *real;
  return std::nullopt;
}

bool Domain::contains(const Option& value) const {
  const std::optional<double> number = as_number(value);
  if (listed.empty()) {
    return number && *number >= low && *number <= high &&
           (!whole || *number == std::floor(*number));
  }
  return std::ranges::any_of(listed, [&](const Option& member) {
    return member == value || (number && as_number(member) == number);
  });
}

Domain one_of(std::vector<Option> values) {
  return {.listed = std::move(values)};
}

Domain between(double low, double high, std::vector<double> usual) {
  return {.low = low, .high = high, .usual = std::move(usual)};
}

Domain whole_between(std::int64_t low, std::int64_t high) {
  return {.low = static_cast<double>(low), .high = static_cast<double>(high), .whole = true};
}

Input rows(std::string name, std::vector<Extent> dims, RowTraits traits) {
  return {
      .name = std::move(name), .dims = std::move(dims), .unit = traits.unit, .grad = traits.grad};
}

Input shared(std::string name, std::vector<Extent> dims, std::optional<Domain> bounds, bool grad) {
  if (!bounds && dims.empty()) bounds = between(0.5, 2);
  return {.name = std::move(name),
          .kind = Input::Kind::shared,
          .dims = std::move(dims),
          .grad = grad,
          .domain = std::move(bounds)};
}

Input labels(std::string name, Extent classes) {
  return {.name = std::move(name), .kind = Input::Kind::labels, .classes = std::move(classes)};
}

Input tokens(std::string name, Extent length, Extent vocabulary, std::optional<std::int64_t> pad) {
  return {.name = std::move(name),
          .kind = Input::Kind::tokens,
          .dims = {std::move(length)},
          .classes = std::move(vocabulary),
          .pad = pad};
}

Input choice(std::string name, Domain values) {
  return {.name = std::move(name), .kind = Input::Kind::choice, .domain = std::move(values)};
}

Input module(std::string name) {
  return {.name = std::move(name), .kind = Input::Kind::module};
}

bool Signature::has_modules() const {
  return std::ranges::any_of(inputs,
                             [](const Input& input) { return input.kind == Input::Kind::module; });
}

}  // namespace rankcheck
