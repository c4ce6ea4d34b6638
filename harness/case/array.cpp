#include "harness/case/array.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace rankcheck {

std::int64_t elements_of(std::span<const std::int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

Array zeros(const Shape& shape) {
  return {.shape = shape, .data = std::vector<double>(elements_of(shape))};
}

bool same_shape(const Array& a, const Array& b) {
  const auto squeezed = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  return a.data.size() == b.data.size() &&
         (a.shape == b.shape || squeezed(a.shape) == squeezed(b.shape));
}

double max_abs(const Array& array) {
  double largest = 0;
  for (const double value : array.data) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

bool all_finite(const Array& array) {
  return std::ranges::all_of(array.data, [](double value) { return std::isfinite(value); });
}

bool has_only_whole_numbers(const Array& array) {
  return std::ranges::all_of(array.data, [](double value) { return value == std::floor(value); });
}

bool has_nan(const Array& array) {
  return std::ranges::any_of(array.data, [](double value) { return std::isnan(value); });
}

double dot(const Array& a, const Array& b) {
  return std::inner_product(a.data.begin(), a.data.end(), b.data.begin(), 0.0);
}

double max_difference(std::span<const double> a, std::span<const double> b) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (a.size() != b.size()) return kInfinity;
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i]) continue;
    const double difference = std::abs(a[i] - b[i]);
    if (std::isnan(difference)) return kInfinity;
    largest = std::max(largest, difference);
  }
  return largest;
}

void scale(Array& array, double factor) {
  for (double& value : array.data) value *= factor;
}

void add_scaled(Array& sum, const Array& term, double factor) {
  for (std::size_t i = 0; i < sum.data.size(); ++i) sum.data[i] += factor * term.data[i];
}

void append_rows(Array& whole, const Array& part) {
  const std::int64_t rows = whole.shape.empty() ? 0 : whole.shape.front();
  if (rows == 0) whole.shape = part.shape.empty() ? Shape{0} : part.shape;
  whole.shape.front() = rows + (part.shape.empty() ? 1 : part.shape.front());
  whole.data.insert(whole.data.end(), part.data.begin(), part.data.end());
}

Array slice_rows(const Array& array, std::int64_t first, std::int64_t count) {
  const std::int64_t width = elements_of(std::span(array.shape).subspan(1));
  const auto begin = array.data.begin() + (first * width);
  Array slice{.shape = array.shape, .data = {begin, begin + (count * width)}};
  slice.shape.front() = count;
  return slice;
}

void remove_radial_part(Array& array, const Array& directions) {
  const auto width = static_cast<std::size_t>(directions.shape.back());
  for (std::size_t first = 0; first < array.data.size(); first += width) {
    const auto vector = std::span(array.data).subspan(first, width);
    const auto direction = std::span(directions.data).subspan(first, width);
    const double along =
        std::inner_product(vector.begin(), vector.end(), direction.begin(), 0.0) /
        std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.0);
    for (std::size_t i = 0; i < width; ++i) vector[i] -= along * direction[i];
  }
}

}  // namespace rankcheck
