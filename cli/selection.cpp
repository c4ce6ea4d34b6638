#include "cli/selection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <set>
#include <string>
#include "cli/targets.h"
#include "harness/base/heartbeat.h"
#include "harness/base/interrupt.h"
#include "harness/base/text.h"
#include "harness/runner/ledger.h"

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

void reject_unknown_axes(const std::vector<Plan>& plans, const Ranges& ranges) {
  std::set<std::string> known;
  for (const Plan& plan : plans) {
    const std::vector<std::string>& axes = plan.signature().mesh;
    known.insert(axes.begin(), axes.end());
    if (axes.empty()) known.insert(kDataAxis);
  }
  for (const auto& [axis, sizes] : ranges.mesh) {
    if (plans.empty() || known.contains(axis)) continue;
    throw UsageError(fmt::format("--mesh: no subject has an axis '{}'; they have [{}]", axis,
                                 fmt::join(known, ", ")));
  }
}

// A subject whose declaration is wrong, or that has no case in the ranges, is reported without
// being run. If that leaves none for the ranges, they are the mistake.
std::vector<Plan> make_plans(const std::vector<Declared>& subjects, const Ranges& ranges,
                             std::vector<std::pair<Subject, Ruling>>& left_out) {
  std::vector<Plan> plans;
  std::size_t out_of_range = 0;
  for (const auto& [subject, problem] : subjects) {
    try {
      if (!problem.empty()) throw UsageError(problem);
      plans.push_back(make_plan(subject, ranges));
    } catch (const EmptySpace& error) {
      if (++out_of_range == subjects.size()) throw;
      left_out.emplace_back(subject, Ruling{Verdict::inconclusive, error.what()});
    } catch (const UsageError& error) {
      left_out.emplace_back(subject, Ruling{Verdict::error, error.what()});
    }
  }
  if (left_out.size() == out_of_range) {
    reject_unknown_dims(plans, ranges);
    reject_unknown_axes(plans, ranges);
  }
  return plans;
}

}  // namespace

Selection::Selection(const Invocation& invocation)
    : invocation_(invocation), platform_(invocation) {
  std::vector<std::string> refusals;
  const std::vector<Declared> subjects =
      Targets(invocation.python).find_all(invocation.operands, refusals);
  prepare(subjects, refusals);
}

Selection::Selection(const Invocation& invocation, const Subject& subject)
    : invocation_(invocation), platform_(invocation) {
  prepare({{.subject = subject}}, {});
}

void Selection::prepare(const std::vector<Declared>& subjects,
                        const std::vector<std::string>& refusals) {
  std::vector<std::pair<Subject, Ruling>> left_out;
  plans_ = make_plans(subjects, invocation_.settings.ranges, left_out);
  std::vector<Plan*> hosted;
  std::ranges::transform(plans_, std::back_inserter(hosted), [](Plan& plan) { return &plan; });
  platform_.host(hosted);

  std::vector<Subject> all;
  std::ranges::transform(subjects, std::back_inserter(all), &Declared::subject);
  reporter_.emplace(invocation_, all);
  const Shard& shard = invocation_.settings.shard;
  reporter_->say(
      fmt::format("Seed {}, on {}{}\n", invocation_.settings.seed, platform_.describe(),
                  shard.count > 1 ? fmt::format(", as one of {} shards", shard.count) : ""));
  for (const std::string& refusal : refusals) reporter_->refuse(refusal);
  for (const auto& [subject, ruling] : left_out) reporter_->add(unchecked(subject, ruling));
}

Report Selection::run_each(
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
