#pragma once

#include "harness/plan/habits.h"
#include "harness/record/remarks.h"

namespace rankcheck {

class RankProcesses;

// How this process makes its runs, and what they have shown. A worker sets it for each job, so that
// the oracle between them need not know.
struct RunSetup {
  Needs needs;
  RankProcesses* processes = nullptr;  // Null where ranks are threads.
  Remarks remarks;

  static RunSetup& current();
};

}  // namespace rankcheck
