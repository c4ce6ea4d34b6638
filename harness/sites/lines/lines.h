#pragma once

#include <cstdint>
#include <vector>
#include "rankcheck/source_place.h"

namespace rankcheck {

// What the plugin that reads line tables exports: the places of an instruction, from the innermost
// inlined function outwards. It adds none for code without such tables.
using LinesAt = void (*)(std::uintptr_t address, std::vector<SourcePlace>& places);

inline constexpr const char* kLinesAtSymbol = "rankcheck_lines_at";

}  // namespace rankcheck
