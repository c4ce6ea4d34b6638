#pragma once

#include <functional>
#include <string>
#include <vector>
#include "harness/plan/space.h"

namespace rankcheck {

// Experiments on a case that kills a mutant.

using Kills = std::function<bool(const Case&)>;

// Takes from the case all that the kill does not need, and names the rest: "3 ranks", "uneven
// shards".
std::vector<std::string> needs_of(const Space& declared, Case& killer, const Kills& kills);

// The flags that would bring the killer into the ranges of `checked`, where the kill needs them.
std::vector<std::string> flags_to_reach(const Space& checked, const Space& declared, Case& killer,
                                        const Kills& kills);

}  // namespace rankcheck
