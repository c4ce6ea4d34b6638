#pragma once

#include <cstdint>

namespace rankcheck {

enum class Verdict : std::uint8_t { pass, fail, error, inconclusive };

}  // namespace rankcheck
