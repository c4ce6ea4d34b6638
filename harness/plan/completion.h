#pragma once

#include "harness/plan/space.h"

namespace rankcheck {

// Fills in what a case from a file leaves out. Throws UsageError if it is not a case of the
// space's signature. It need not lie within the space's ranges.
Case completed(Case test_case, const Space& space);

}  // namespace rankcheck
