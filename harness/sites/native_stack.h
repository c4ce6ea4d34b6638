#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include "harness/taps/tap.h"
#include "rankcheck/source_place.h"

namespace rankcheck {

// The return addresses of the C++ code that called the op which is being tapped, innermost first.
// Empty for an op that autograd made by itself.
std::vector<std::uintptr_t> callers_of_op(const TappedOp& op);

// Where the subject's own code is among them.
struct NativeCaller {
  std::string function;  // The innermost that is exported. Empty if there is none.
  SourcePlace place;     // Known for code with line tables, in a build with the plugin for those.
};
NativeCaller subjects_caller(const std::vector<std::uintptr_t>& callers);

}  // namespace rankcheck
