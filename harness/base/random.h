#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>

namespace rankcheck {

// SplitMix64. Case files depend on every bit of this class, so it must never change.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  // An independent stream for each key. Leaves this one as it was.
  [[nodiscard]] Random at(std::uint64_t key) const {
    return Random(mix(state_ + mix(key + kIncrement)));
  }

  [[nodiscard]] Random at(std::string_view name) const {
    Random stream = *this;
    for (const char letter : name) stream = stream.at(static_cast<unsigned char>(letter));
    return stream;
  }

  std::uint64_t next() { return mix(state_ += kIncrement); }
  std::uint64_t below(std::uint64_t bound) { return next() % bound; }

  // In (0, 1).
  double uniform() { return (static_cast<double>(next() >> 12) + 0.5) * 0x1p-52; }
  // In (-1, 1).
  double symmetric() { return (2 * uniform()) - 1; }

  double gaussian() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  static constexpr std::uint64_t kIncrement = 0x9e3779b97f4a7c15;

  static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  std::uint64_t state_;
};

}  // namespace rankcheck
