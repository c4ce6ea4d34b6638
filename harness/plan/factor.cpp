#include "harness/plan/factor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <charconv>
#include <cmath>

#include "harness/base/text.h"
#include "harness/case/shape.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

class FactorParser {
 public:
  FactorParser(std::string_view text, const Variables& variables)
      : whole_(text), rest_(text), variables_(&variables) {}

  double parse() {
    constexpr std::size_t kLongest = 200;  // Also bounds the recursion.
    if (whole_.size() > kLongest) reject();
    const double value = sum();
    if (!rest_.empty()) reject();
    return value;
  }

 private:
  [[noreturn]] void reject() const {
    throw UsageError(fmt::format(
        R"(cannot read the factor "{}"; write one such as "W", "1/W" or "0.5", from {})", whole_,
        fmt::join(keys_of(*variables_), ", ")));
  }

  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  double sum() {
    double value = product();
    while (true) {
      if (take("+")) {
        value += product();
      } else if (take("-")) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  double product() {
    double value = power();
    while (true) {
      if (take("*")) {
        value *= power();
      } else if (take("/")) {
        value /= power();
      } else {
        return value;
      }
    }
  }

  double power() {
    if (take("-")) return -power();
    const double base = atom();
    return take("^") || take("**") ? std::pow(base, power()) : base;
  }

  double bracketed() {
    const double value = sum();
    if (!take(")")) reject();
    return value;
  }

  double atom() {
    if (take("(")) return bracketed();
    if (take("ceil(")) return std::ceil(bracketed());
    std::size_t length = 0;
    while (length < rest_.size() &&
           (std::isalnum(static_cast<unsigned char>(rest_[length])) != 0 || rest_[length] == '_')) {
      ++length;
    }
    const auto variable = variables_->find(std::string(rest_.substr(0, length)));
    if (variable != variables_->end()) {
      rest_.remove_prefix(length);
      return variable->second;
    }
    double number = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), number);
    if (error != std::errc()) reject();
    rest_.remove_prefix(end - rest_.begin());
    return number;
  }

  std::string_view whole_;
  std::string_view rest_;
  const Variables* variables_;
};

}  // namespace

Variables factor_variables(const Signature& signature, const Case& test_case, int step) {
  const double rows = total_rows(test_case.steps.at(step).rows);
  const double ranks = test_case.world_size();
  const double each = rows / test_case.size_of_axis(kDataAxis);
  Variables variables{{"W", ranks}, {"N", rows}, {"n", each}};
  for (const std::string& axis : test_case.axes) variables[axis] = test_case.size_of_axis(axis);
  // A layout's own name for a dim wins, and that is often n.
  if (!test_case.axes.empty() && test_case.dims.contains("n")) variables.erase("n");
  for (const auto& [name, size] : test_case.dims) variables.emplace(name, size);
  for (const auto& [name, value] : test_case.options) {
    if (const auto number = as_number(value)) variables.emplace(name, *number);
  }
  if (const auto size = variables.find(signature.micro_batch_option); size != variables.end()) {
    variables.emplace("chunks", std::ceil(each / size->second));
  }
  return variables;
}

double evaluate_factor(const std::string& expression, const Variables& variables) {
  return FactorParser(expression, variables).parse();
}

}  // namespace rankcheck
