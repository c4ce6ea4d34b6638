#pragma once

#include <span>
#include <vector>

#include "harness/plan/space.h"

namespace rankcheck {

// Proposes variations of a case, the boldest first. They need not be simpler, or in the space.
using ShrinkPass = std::vector<Case> (*)(const Space& space, const Case& test_case);

// Passes that change a case's sizes and settings, and those that then change its values.
std::span<const ShrinkPass> structure_passes();
std::span<const ShrinkPass> value_passes();

}  // namespace rankcheck
