#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace rankcheck {

// In the order in which they are compared.
enum class Kind : std::uint8_t {
  loss,
  term,
  output,
  gradient,
  mask,
  buffer,
  statistic,
  parameter,
  optimizer
};

// What the forward pass returns.
inline bool is_value(Kind kind) {
  return kind == Kind::loss || kind == Kind::term || kind == Kind::output;
}

// These are reduced over the ranks, so a factor can apply to them. The others are state.
inline bool is_value_or_gradient(Kind kind) {
  return is_value(kind) || kind == Kind::gradient;
}

// Names one tensor of a run.
struct QuantityKey {
  int step = 0;
  Kind kind = Kind::loss;
  std::string name;
  int group = 0;  // For what each subgroup has of its own.

  auto operator<=>(const QuantityKey&) const = default;
};

}  // namespace rankcheck
