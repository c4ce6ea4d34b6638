#pragma once

#include <vector>

#include "rankcheck/case.h"
#include "rankcheck/signature.h"

namespace rankcheck {

// Gives the input's `ignore` value to a share of these numbers, which are one row of a split input
// or all of one with a layout. Some rows lose all of theirs, and in some cases one rank does. At
// least one number of each step is kept, or a mean over them would be undefined.
void ignore_some(const Input& input, const Case& test_case, int row_id,
                 std::vector<double>& numbers);

}  // namespace rankcheck
