#include "properties/causes/factor_fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "harness/base/text.h"

namespace rankcheck {
namespace {

bool is_identifier(const std::string& name) {
  return std::ranges::all_of(name,
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

// The most usual first, since cases may not tell two apart.
std::vector<std::string> expressions_over(const Variables& variables,
                                          const std::vector<std::string>& axes) {
  std::vector<std::string> all;
  const auto add = [&](const std::string& factor, const std::string& inverse) {
    all.insert(all.end(), {factor, inverse});
  };
  for (const std::string& axis : axes) add(axis, "1/" + axis);
  add("W", "1/W");
  for (const std::string& axis : axes) {
    add(axis + "^2", fmt::format("1/{}^2", axis));
    for (const std::string& other : axes) {
      if (axis < other)
        add(fmt::format("{}*{}", axis, other), fmt::format("1/({}*{})", axis, other));
      if (axis < other) add(fmt::format("{}/{}", axis, other), fmt::format("{}/{}", other, axis));
    }
  }
  if (variables.contains("chunks")) add("chunks", "1/chunks");
  add("N", "1/N");
  add("n", "1/n");
  add("(N-1)/N", "N/(N-1)");
  add("W^2", "1/W^2");
  add("(W-1)/W", "W/(W-1)");
  add("W-1", "1/(W-1)");
  add("(n-1)/n", "n/(n-1)");
  add("N*W", "1/(N*W)");
  add("n/W", "W/n");
  add("N-1", "1/(N-1)");
  add("(N-1)/(n-1)", "(n-1)/(N-1)");
  add("((N-1)/(n-1))^2", "((n-1)/(N-1))^2");
  add("((N-1)/N)^2", "(N/(N-1))^2");
  if (variables.contains("chunks")) add("chunks*W", "chunks/W");
  std::vector<std::string> sizes{"2", "3", "4"};
  for (const auto& [name, value] : variables) {
    if (has_item(all, name) || !is_identifier(name)) continue;
    add(name, "1/" + name);
    sizes.push_back(name);
  }
  for (const std::string& size : sizes) {
    add(fmt::format("ceil(n/{})", size), fmt::format("1/ceil(n/{})", size));
  }
  return all;
}

bool gives_all(const std::string& factor, const std::vector<Ratio>& ratios) {
  return std::ranges::all_of(ratios, [&](const Ratio& ratio) {
    return std::abs(evaluate_factor(factor, ratio.variables) - ratio.value) <= ratio.slack;
  });
}

// The constant with the fewest digits that, followed by `suffix`, gives all the ratios.
std::optional<std::string> with_constant(const std::string& suffix,
                                         const std::vector<Ratio>& ratios) {
  constexpr int kMostDigits = 15;
  const Ratio& best = *std::ranges::min_element(ratios, {}, &Ratio::slack);
  const double constant = best.value / evaluate_factor("1" + suffix, best.variables);
  if (!std::isnormal(constant)) return std::nullopt;
  std::string fraction = fmt::format("1/{:.0f}{}", 1 / constant, suffix);
  if (std::abs(constant) < 0.4 && gives_all(fraction, ratios)) return fraction;
  for (int digits = 1; digits <= kMostDigits; ++digits) {
    std::string factor =
        fmt::format("{}{}", std::stod(fmt::format("{:.{}g}", constant, digits)), suffix);
    if (gives_all(factor, ratios)) return factor;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> fit_factor(const std::vector<Ratio>& ratios,
                                      const std::vector<std::string>& axes) {
  if (ratios.size() < 2) return std::nullopt;
  for (const std::string& factor : expressions_over(ratios.front().variables, axes)) {
    if (gives_all(factor, ratios)) return factor;
  }
  for (const std::string suffix : {"", "*W", "/W", "*N", "/N", "*n", "/n"}) {
    if (auto factor = with_constant(suffix, ratios)) return factor;
  }
  return std::nullopt;
}

}  // namespace rankcheck
