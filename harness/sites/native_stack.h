#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include "harness/taps/tap.h"

namespace rankcheck {

// The return addresses of the C++ code that called the op which is being tapped, innermost first.
// Empty for an op that autograd made by itself.
std::vector<std::uintptr_t> callers_of_op(const TappedOp& op);

// The innermost exported function that is not a library's. Empty if there is none.
std::string function_among(const std::vector<std::uintptr_t>& callers);

}  // namespace rankcheck
