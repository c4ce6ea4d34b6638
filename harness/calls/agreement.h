#pragma once

#include <optional>
#include <set>
#include <string>

#include "harness/calls/transfers.h"
#include "harness/record/failure.h"

// The rules that calls must keep to be right on every real backend. See docs/backends.md.
namespace rankcheck {

// Whether two members' calls can be the same collective, whatever their buffers.
std::optional<Evidence> compare_calls(const Call& a, const Call& b);

// Checks a complete meeting. What a real backend would hang on or silently misread is a violation;
// what one would reject aloud is added to `warnings`.
std::optional<Evidence> check_meeting(Meeting meeting, std::vector<CallWarning>& warnings);

}  // namespace rankcheck
