#pragma once

#include <string>
#include <vector>
#include "cli/command.h"

namespace rankcheck {

// A short text that the shards of one run have in common, and no other run has. It follows from all
// that decides the work, but not from where files go, how many workers there are, or the time.
std::string name_of_run(const Invocation& invocation, const std::vector<Subject>& subjects);

}  // namespace rankcheck
