#pragma once

#include <memory>

#include "harness/calls/rank_context.h"
#include "rankcheck/subject.h"

namespace rankcheck::python {

// Gives one rank of one run its own share of Python's process-wide state. Only one rank runs at a
// time, so its share is swapped in and out.
std::shared_ptr<RankHost> make_host(const Rank& rank);

}  // namespace rankcheck::python
