#pragma once

#include <string>
#include <vector>
#include "harness/record/call_summary.h"
#include "rankcheck/result.h"

namespace rankcheck {

// "[2, 3] float32"
std::string describe(const BufferSummary& buffer);

// "all_gather([2, 3] float32) at loss.py:12"
std::string describe(const CallSummary& call);

// "<problem>: all_gather at loss.py:12"
std::string describe(const CallWarning& warning);

std::vector<RankTrace> in_words(const std::vector<RankCalls>& trace);

// A line for each rank and each call.
std::string describe(const std::vector<RankTrace>& trace);

}  // namespace rankcheck
