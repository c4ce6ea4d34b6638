#pragma once

#include <cstdint>
#include <functional>

#include "harness/plan/space.h"

namespace rankcheck {

// The case at one index of a seed's sequence. It depends on no other, so workers can take them in
// any order. Throws EmptySpace if the space has no case, or none that is `wanted`.
Case generate_case(const Space& space, std::uint64_t seed, int index,
                   const std::function<bool(const Case&)>& wanted = {});

// Several wide dims multiply. Such a case finds nothing that one wide dim does not, and is slow.
bool is_needlessly_large(const Space& space, const Case& test_case);

}  // namespace rankcheck
