#pragma once

#include <vector>
#include "harness/report/report.h"

namespace rankcheck {

// Several reports as one, with each fault once. The shards of a run get the verdicts that the same
// work gets in one process. A subject that several runs have checked gets the worst of theirs.
Report merge_reports(const std::vector<Report>& reports);

}  // namespace rankcheck
