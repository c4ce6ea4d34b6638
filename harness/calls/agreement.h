#pragma once

#include <optional>
#include <set>
#include <string>

#include "harness/calls/transfers.h"
#include "harness/record/failure.h"

// The rules that calls must keep to be right on every real backend. See docs/backends.md.
namespace rankcheck {

// Whether the one can deliver to the other. NCCL pairs messages by their order alone.
bool is_pair(const Call& send, const Call& recv);

// Whether two members' calls can be the same collective, whatever their buffers.
std::optional<Evidence> compare_calls(const Call& a, const Call& b);

// Checks a complete meeting. What a real backend would hang on or silently misread is a violation;
// what one would reject aloud is added to `warnings`, unless the call's rules are binding.
std::optional<Evidence> check_meeting(Meeting meeting, std::vector<CallWarning>& warnings);

}  // namespace rankcheck
