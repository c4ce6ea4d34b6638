#include <set>
#include <string>
#include <vector>
#include "cli/publish.h"
#include "harness/report/json_report.h"
#include "harness/report/merge.h"
#include "harness/report/read_report.h"
#include "harness/report/verdict.h"

namespace rankcheck {

ExitStatus run_report(const Invocation& invocation) {
  std::vector<Report> reports;
  std::set<std::string> seen;  // A file that is named twice, or a copy of one, counts once.
  for (const std::string& path : invocation.operands) {
    Report report = read_report(path);
    if (seen.insert(readable_json(json_report(report))).second)
      reports.push_back(std::move(report));
  }
  const Publisher publisher(invocation);
  Report merged = merge_reports(reports);
  for (SubjectResult& subject : merged.subjects) {
    subject.tallies.strict = subject.tallies.strict || invocation.settings.strict;
    conclude(subject);
  }
  print_problems(merged);
  publisher.publish(merged);
  return merged.status();
}

}  // namespace rankcheck
