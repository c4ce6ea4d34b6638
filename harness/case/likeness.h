#pragma once

#include <cstdint>
#include <string>

namespace rankcheck {

inline const std::string kNccl = "nccl";
inline const std::string kGloo = "gloo";

// The backend that a subject is told that it has.
struct Likeness {
  enum class Why : std::uint8_t {
    assumed,  // What it or the other would reject, or might hang on, is a warning.
    chosen,   // By --like. What it would reject or might hang on is a finding.
    real,     // It carries the calls, and so rejects them itself.
  };

  std::string backend = kNccl;
  Why why = Why::assumed;

  auto operator<=>(const Likeness&) const = default;
};

}  // namespace rankcheck
