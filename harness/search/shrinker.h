#pragma once

#include <functional>

#include "harness/plan/space.h"

namespace rankcheck {

// The most cases that one shrink tries. It then returns the best so far.
inline constexpr int kShrinkBudget = 2000;

// The simplest case in the space, of those that it reaches, on which `still_fails`.
Case shrink(const Space& space, Case failing, const std::function<bool(const Case&)>& still_fails,
            int budget = kShrinkBudget);

}  // namespace rankcheck
