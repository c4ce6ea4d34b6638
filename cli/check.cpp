#include "harness/runner/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/reporter.h"
#include "cli/targets.h"
#include "cli/venue.h"
#include "harness/runner/interrupt.h"
#include "harness/text.h"

namespace rankcheck {
namespace {

void reject_unknown_dims(const std::vector<Plan>& plans, const Ranges& ranges) {
  std::set<std::string> known;
  for (const Plan& plan : plans) {
    for (const auto& [name, domain] : plan.space.dims) known.insert(name);
  }
  for (const auto& [name, domain] : ranges.dims) {
    if (plans.empty() || known.contains(name)) continue;
    throw UsageError(fmt::format("--dims: no subject has a dim '{}'; they have [{}]", name,
                                 fmt::join(known, ", ")));
  }
}

// A subject that has no case in the ranges is left out, unless that leaves none.
std::vector<Plan> make_plans(const std::vector<Subject>& subjects, const Ranges& ranges,
                             std::vector<SubjectResult>& left_out) {
  std::vector<Plan> plans;
  for (const Subject& subject : subjects) {
    try {
      plans.push_back(make_plan(subject, ranges));
    } catch (const EmptySpace& error) {
      if (left_out.size() + 1 == subjects.size()) throw;
      left_out.push_back({.name = subject.name, .reason = error.what()});
    }
  }
  reject_unknown_dims(plans, ranges);
  return plans;
}

}  // namespace

ExitStatus run_check(const Invocation& invocation) {
  Venue venue(invocation);
  Settings settings = invocation.settings;
  std::vector<SubjectResult> left_out;
  std::vector<Plan> plans = make_plans(
      Targets(invocation.python.load).find_all(invocation.operands), settings.ranges, left_out);
  std::vector<Plan*> hosted;
  std::ranges::transform(plans, std::back_inserter(hosted), [](Plan& plan) { return &plan; });
  venue.host(hosted);
  Reporter reporter(invocation);
  fmt::print("Seed {}, on {}\n", settings.seed, venue.describe());
  for (const SubjectResult& result : left_out) reporter.add(result);
  const auto started = Pulse::Clock::now();
  for (auto plan = plans.begin(); plan != plans.end() && !is_interrupted(); ++plan) {
    if (const std::optional<Seconds>& time = invocation.settings.time) {
      settings.time = (*time - (Pulse::Clock::now() - started)) / (plans.end() - plan);
    }
    reporter.add(check_plan(*plan, settings, Reporter::progress_of(plan->subject.name)));
  }
  return reporter.finish();
}

}  // namespace rankcheck
