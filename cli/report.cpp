#include <algorithm>
#include <vector>
#include "cli/command.h"
#include "cli/publish.h"
#include "harness/report/merge.h"

namespace rankcheck {

ExitStatus run_report(const Invocation& invocation) {
  std::vector<Json> reports;
  std::ranges::transform(invocation.operands, std::back_inserter(reports), read_report);
  const Publisher publisher(invocation);
  const Json merged = merge_reports(reports);
  print_problems(merged);
  return publisher.publish(merged);
}

}  // namespace rankcheck
