#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "cli/case_subjects.h"
#include "cli/platform.h"
#include "cli/reporter.h"
#include "harness/base/interrupt.h"
#include "harness/base/text.h"
#include "harness/plan/completion.h"
#include "harness/runner/debugging.h"
#include "harness/runner/session.h"
#include "harness/store/case_file.h"

// `replay`, and `shrink`, which is a replay that goes on to shrink what fails.
namespace rankcheck {
namespace {

namespace fs = std::filesystem;

struct Assignment {
  Plan plan;
  std::vector<StoredCase> cases;
};

std::vector<fs::path> case_files(const Invocation& invocation) {
  std::vector<fs::path> files;
  for (const std::string& operand : invocation.operands) {
    if (!fs::is_directory(operand)) {
      files.emplace_back(operand);
      continue;
    }
    // The command's own report may lie among the cases.
    std::ranges::copy_if(
        json_files_under(operand), std::back_inserter(files), [&](const fs::path& path) {
          return invocation.reports.json.empty() ||
                 fs::weakly_canonical(path) != fs::weakly_canonical(invocation.reports.json);
        });
  }
  return files;
}

void assign(const fs::path& path, const CaseFile& file, const Subject& subject, Ranges ranges,
            std::deque<Assignment>& assignments) {
  auto assignment = std::ranges::find_if(assignments, [&](const Assignment& each) {
    return each.plan.subject.name == subject.name && each.plan.subject.target == subject.target &&
           each.plan.space.autocast == file.test_case.autocast;
  });
  ranges.autocast = file.test_case.autocast;
  const Plan plan = assignment == assignments.end() ? make_plan(subject, ranges) : assignment->plan;
  const Case test_case = completed(file.test_case, plan.declared);
  if (assignment == assignments.end()) {
    assignment = assignments.insert(assignments.end(), {.plan = plan});
  }
  assignment->cases.push_back({.path = path,
                               .test_case = test_case,
                               .known_wrong = file.finding.value_or(FindingRecord()).behind});
}

void host(std::deque<Assignment>& assignments, Platform& platform) {
  std::vector<Plan*> plans;
  int largest_world = 0;
  for (Assignment& assignment : assignments) {
    plans.push_back(&assignment.plan);
    // A file may hold what its subject does not claim, and must still be able to shrink.
    for (const StoredCase& stored : assignment.cases) {
      assignment.plan.space.admit(stored.test_case);
      assignment.plan.declared.admit(stored.test_case);
      largest_world = std::max(largest_world, stored.test_case.world_size());
    }
  }
  platform.host(plans, largest_world);
}

void check_debugger_flags(const Invocation& invocation, const Assignment& assignment) {
  if (invocation.pdb && assignment.plan.runtime() == nullptr) {
    throw UsageError(
        fmt::format("--pdb is for Python, and {} is in C++", assignment.plan.subject.name));
  }
  for (const StoredCase& stored : assignment.cases) {
    const int ranks = stored.test_case.world_size();
    if (invocation.rank.value_or(0) < ranks) continue;
    throw UsageError(fmt::format("--rank: {} has only {}; write 0 to {}", stored.path.string(),
                                 counted(ranks, "rank"), ranks - 1));
  }
}

// The verdict comes from runs in which nothing stops. Of several cases, this takes the first that
// fails.
void debug(const Invocation& invocation, const Assignment& assignment,
           const std::vector<std::optional<Failure>>& failures, const SubjectResult& result) {
  if (is_interrupted() || !(invocation.pdb || assignment.plan.habits->has_breakpoint)) return;
  const auto failing = std::ranges::find_if(failures, &std::optional<Failure>::has_value);
  const bool fails = failing != failures.end();
  const Case& test_case = assignment.cases[fails ? failing - failures.begin() : 0].test_case;
  const auto finding = std::ranges::find(result.findings, test_case, &Finding::original);
  const auto places = finding == result.findings.end() ? std::vector<Place>() : finding->places;
  run_in_debugger(assignment.plan, test_case,
                  invocation.pdb
                      ? stop_for(fails ? *failing : std::nullopt, places, invocation.rank)
                      : DebugRequest{.rank = invocation.rank});
}

ExitStatus run_files(const Invocation& invocation, bool shrink) {
  Platform platform(invocation);
  CaseSubjects subjects(invocation);
  std::deque<Assignment> assignments;
  std::vector<std::string> refusals;
  for (const fs::path& path : case_files(invocation)) {
    std::string context;
    try {
      const CaseFile file = read_case_file(path);
      context = fmt::format("cannot run {}: ", path.string());
      for (const Subject& subject : subjects.find(path, file)) {
        assign(path, file, subject, invocation.settings.ranges, assignments);
      }
    } catch (const UsageError& error) {
      refusals.push_back(context + error.what());
    }
  }
  for (const Assignment& assignment : assignments) check_debugger_flags(invocation, assignment);
  host(assignments, platform);
  std::vector<Subject> all;
  all.reserve(assignments.size());
  for (const Assignment& assignment : assignments) all.push_back(assignment.plan.subject);
  Reporter reporter(invocation, all);
  for (const std::string& refusal : refusals) reporter.refuse(refusal);
  for (Assignment& assignment : assignments) {
    if (is_interrupted()) break;
    Session session(assignment.plan, invocation.settings,
                    Reporter::progress_of(assignment.plan.subject.name));
    session.replay(assignment.cases, shrink);
    const SubjectResult result = session.finish();
    reporter.add(result);
    if (!shrink) debug(invocation, assignment, session.replayed_failures(), result);
  }
  return reporter.finish().status();
}

}  // namespace

ExitStatus run_replay(const Invocation& invocation) {
  return run_files(invocation, false);
}

ExitStatus run_shrink(const Invocation& invocation) {
  return run_files(invocation, true);
}

}  // namespace rankcheck
