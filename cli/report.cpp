#include <string>
#include <utility>
#include <vector>
#include "cli/command.h"
#include "cli/publish.h"
#include "harness/report/merge.h"
#include "harness/base/text.h"

namespace rankcheck {

ExitStatus run_report(const Invocation& invocation) {
  std::vector<Json> reports;
  for (const std::string& path : invocation.operands) {
    Json report = read_report(path);
    if (!has_item(reports, report)) reports.push_back(std::move(report));
  }
  const Publisher publisher(invocation);
  Json merged = merge_reports(reports);
  merged["missing_shards"] = missing_shards(merged);
  print_problems(merged);
  return publisher.publish(merged);
}

}  // namespace rankcheck
