#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace rankcheck {

// libFuzzer lives in a module of its own, which workers load: it defines the compiler's coverage
// hooks in another way than the engine does, and it never returns.
struct Driver {
  using Bytes = std::vector<std::uint8_t>;
  using View = std::span<const std::uint8_t>;

  // Returns the input's features, each below kDriverCounters.
  std::function<std::vector<std::uint32_t>(View input)> run;
  // `other` is empty for a mutation, and set for a cross-over.
  std::function<Bytes(View input, View other)> vary;
  std::uint32_t seed = 0;
};

inline constexpr std::size_t kDriverCounters = 1 << 18;

extern "C" void rankcheck_drive(const Driver& driver);

}  // namespace rankcheck
