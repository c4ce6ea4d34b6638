#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace rankcheck {

// Where a run's random numbers come from. See docs/randomness.md.
enum class Drawing : std::uint8_t {
  as_written,
  own,        // Each rank has its own, and they are the same in every dtype.
  undropped,  // As written, but dropout is off. It is off in the two below as well.
  shared,     // Each rank gets the reference's, or its own rows of those.
  constant,   // All elements of a draw are equal, and a permutation moves nothing.
};

// How both sides are run, where running them as they are written would settle nothing.
struct Handling {
  Drawing drawing = Drawing::as_written;
  // The subject keeps its dtypes, and so its path, but computes in float64.
  bool is_shadowed = false;
  // Autograd classes that alter the gradient on purpose are replaced by written-out stops.
  bool has_surrogates = false;
  std::set<std::string> frozen;  // Globs over parameters that take no step.
  // These two are for a subject that takes its own steps. Its gradients are what autograd gives,
  // before anything averages, clips or unscales them; and none is replaced by the reference's.
  bool has_raw_gradients = false;
  bool keeps_gradients = false;

  bool operator==(const Handling&) const = default;

  // Whether all ranks must draw as the reference does.
  [[nodiscard]] bool couples_draws() const {
    return drawing == Drawing::shared || drawing == Drawing::constant;
  }
};

}  // namespace rankcheck
