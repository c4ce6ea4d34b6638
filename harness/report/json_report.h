#pragma once

#include <cstdint>
#include <vector>

#include "harness/case/json.h"
#include "rankcheck/result.h"

namespace rankcheck {

// See docs/files.md.
Json json_report(std::uint64_t seed, const std::string& backend,
                 const std::vector<SubjectResult>& results, bool interrupted);

}  // namespace rankcheck
