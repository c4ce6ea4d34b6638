#include "harness/case/precision.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace rankcheck {

const Precision& precision_of(Dtype dtype) {
  static constexpr std::array<Precision, 4> kPrecisions{{
      {.roundoff = 0x1p-53, .underflow = 0x1p-1022, .largest = std::numeric_limits<double>::max()},
      {.roundoff = 0x1p-24, .underflow = 0x1p-126, .largest = std::numeric_limits<float>::max()},
      {.roundoff = 0x1p-11, .underflow = 0x1p-25, .largest = 65504},
      {.roundoff = 0x1p-8, .underflow = 0x1p-126, .largest = 0x1.fep127},
  }};
  return kPrecisions.at(static_cast<std::size_t>(dtype));
}

double round_to(Dtype dtype, double value) {
  if (dtype == Dtype::float64 || value == 0 || !std::isfinite(value)) return value;
  const Precision& precision = precision_of(dtype);
  const int lowest_exponent = dtype == Dtype::float16 ? -14 : -126;
  const double spacing =
      std::ldexp(2 * precision.roundoff, std::max(std::ilogb(value), lowest_exponent));
  const double rounded = std::nearbyint(value / spacing) * spacing;
  return std::abs(rounded) > precision.largest ? value * std::numeric_limits<double>::infinity()
                                               : rounded;
}

}  // namespace rankcheck
