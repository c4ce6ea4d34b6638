#include "cli/selection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <set>
#include <string>
#include "cli/targets.h"
#include "harness/base/heartbeat.h"
#include "harness/base/interrupt.h"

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

Selection::Selection(const Invocation& invocation) : invocation_(invocation), platform_(invocation) {
  std::vector<SubjectResult> left_out;
  plans_ = make_plans(Targets(invocation.python.load).find_all(invocation.operands),
                      invocation.settings.ranges, left_out);
  std::vector<Plan*> hosted;
  std::ranges::transform(plans_, std::back_inserter(hosted), [](Plan& plan) { return &plan; });
  platform_.host(hosted);
  reporter_.emplace(invocation);
  const Shard& shard = invocation.settings.shard;
  reporter_->say(
      fmt::format("Seed {}, on {}{}\n", invocation.settings.seed, platform_.describe(),
                  shard.count > 1 ? fmt::format(", as one of {} shards", shard.count) : ""));
  for (const SubjectResult& result : left_out) reporter_->add(result);
}

ExitStatus Selection::run_each(
    const std::function<SubjectResult(const Plan&, const Settings&, const Progress&)>& run) {
  Settings settings = invocation_.settings;
  const auto started = Heartbeat::Clock::now();
  for (auto plan = plans_.begin(); plan != plans_.end() && !is_interrupted(); ++plan) {
    if (const std::optional<Seconds>& time = invocation_.settings.time) {
      settings.time = (*time - (Heartbeat::Clock::now() - started)) / (plans_.end() - plan);
    }
    SubjectResult result = run(*plan, settings, Reporter::progress_of(plan->subject.name));
    const bool ends = settings.exit_first && result.verdict == Verdict::fail;
    reporter_->add(std::move(result));
    if (ends) break;
  }
  return reporter_->finish();
}

}  // namespace rankcheck
