#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace rankcheck {

// For each result of a fused op, the size of the intermediate values that it was rounded from:
// a tensor that broadcasts to the result, or an undefined one.
using Magnitudes = std::function<std::vector<at::Tensor>(const c10::OperatorHandle& op,
                                                         std::span<const c10::IValue> arguments,
                                                         std::span<const c10::IValue> results)>;

// How an op rounds. See docs/tolerance.md.
struct OpTraits {
  enum class Kind : std::uint8_t {
    untouched,  // Views and collectives.
    creates,    // Its result does not depend on the values of its arguments.
    moves,      // It copies or selects values, or tests them for equality, without rounding.
    computes,
  };

  Kind kind = Kind::computes;
  bool has_kink = false;
  bool sums_by_channel = false;
  bool is_of_scaler = false;  // GradScaler's, which insist on float32 for all but the gradients.
  std::vector<bool> writes;   // For each argument.
  Magnitudes magnitudes;
};

// How many terms a fused op may add up one after the other.
std::int64_t longest_sum(const OpTraits& traits, std::span<const c10::IValue> arguments);

const OpTraits& traits_of(const c10::OperatorHandle& op);

// Whether an op is given a dtype below float64 in this argument.
bool names_narrow_dtype(const c10::Argument& argument, const c10::IValue& value);

}  // namespace rankcheck
