#include "harness/report/words/numbers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "harness/case/array.h"

namespace rankcheck {
namespace {

constexpr std::size_t kMostShown = 8;

std::string numbers_from(std::size_t first, const Array& array, int digits, double size) {
  constexpr double kRounding = 1e-14;
  std::vector<std::string> shown;
  if (first > 0) shown.push_back(fmt::format("... {} more", first));
  for (std::size_t i = first; i < std::min(array.data.size(), first + kMostShown); ++i) {
    const double value = array.data[i];
    shown.push_back(
        fmt::format("{:.{}g}", std::abs(value) <= kRounding * size ? 0 : value, digits));
  }
  if (array.data.size() > first + kMostShown) shown.emplace_back("...");
  return array.shape.size() <= 1 && shown.size() == 1 ? shown.front()
                                                      : fmt::format("[{}]", fmt::join(shown, ", "));
}

}  // namespace

int digits_for(const Array& expected, const Array& got) {
  constexpr int kMostDigits = 16;
  const double share = max_difference(expected.data, got.data) / max_abs(expected);
  return share > 0 && share < 1
             ? std::clamp(2 - static_cast<int>(std::log10(share)), 3, kMostDigits)
             : 3;
}

std::string numbers_in_words(const Array& array, int digits, double size) {
  return numbers_from(0, array, digits, size);
}

std::pair<std::string, std::string> side_by_side(const Array& expected, const Array& got,
                                                 int digits, double size) {
  std::size_t first = 0;
  if (expected.data.size() == got.data.size()) {
    const double much = max_difference(expected.data, got.data) / 2;
    while (first < got.data.size() && std::abs(expected.data[first] - got.data[first]) < much)
      ++first;
    if (first < kMostShown || first == got.data.size()) first = 0;
  }
  return {numbers_from(first, expected, digits, size), numbers_from(first, got, digits, size)};
}

}  // namespace rankcheck
