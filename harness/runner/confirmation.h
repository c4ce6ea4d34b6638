#pragma once

#include "harness/runner/pool.h"

namespace rankcheck {

// The reply that counts for a job that evaluates a case. For a subject in Python, a failure or a
// problem must recur in new processes, and a few passes on threads must recur in processes. Where
// one does not, the subject's ranks are kept further apart from then on.
Reply confirmed(Pool& pool, const Job& asked, Reply reply);

}  // namespace rankcheck
