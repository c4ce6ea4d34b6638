#pragma once

#include <string>
#include <utility>

#include "rankcheck/array.h"

namespace rankcheck {

// The fewest digits, from 3, that tell the two apart.
int digits_for(const Array& expected, const Array& got);

// Its first few elements. What is mere rounding of `size` shows as 0.
std::string numbers_in_words(const Array& array, int digits, double size);

// The same for both, but from the element on at which they first differ much.
std::pair<std::string, std::string> side_by_side(const Array& expected, const Array& got,
                                                 int digits, double size);

}  // namespace rankcheck
