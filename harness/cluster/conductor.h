#pragma once

#include <set>
#include <vector>

#include "harness/base/process.h"
#include "harness/world/run.h"

namespace rankcheck {

// What a worker needs to run cases on a cluster's ranks.
struct Links {
  std::string backend;
  int most_groups = 0;
  std::vector<int> sockets;  // By rank.
  CapturedOutput output;
  // Set for the length of a run, and left so by one that cannot end in good order.
  std::shared_ptr<bool> unfit = make_process_shared<bool>();
  std::set<std::vector<int>> open_groups;
};

// Runs a subject on real ranks. A simulator stands in for each of them in the worker: it decides
// who runs, and holds their calls to its rules before any data moves. So a mismatch or a deadlock
// is a finding, and never reaches the backend. On some cases the ranks then run again, freely.
//
// Real ranks serve every world size. For a subject that needs processes of its own, they only
// carry the calls that those make.
Run conduct(Links& links, const RunRequest& request);

}  // namespace rankcheck
