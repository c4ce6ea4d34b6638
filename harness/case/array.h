#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "rankcheck/result.h"

namespace rankcheck {

using Shape = std::vector<std::int64_t>;

std::int64_t elements_of(std::span<const std::int64_t> shape);
Array zeros(const Shape& shape);

// Whether the shapes agree, but for axes of size 1.
bool same_shape(const Array& a, const Array& b);

// Over the finite elements.
double max_abs(const Array& array);
bool all_finite(const Array& array);
bool has_nan(const Array& array);
bool has_only_whole_numbers(const Array& array);
double dot(const Array& a, const Array& b);

// The largest difference between elements. Infinite if the sizes differ or either holds a NaN;
// equal infinities do not differ.
double max_difference(std::span<const double> a, std::span<const double> b);

void scale(Array& array, double factor);
// sum += factor * term
void add_scaled(Array& sum, const Array& term, double factor);

// A part without axes counts as one row.
void append_rows(Array& whole, const Array& part);
Array slice_rows(const Array& array, std::int64_t first, std::int64_t count);

// Removes from each vector along the last axis its part along the same vector of `directions`.
void remove_radial_part(Array& array, const Array& directions);

}  // namespace rankcheck
