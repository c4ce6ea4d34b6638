#include "harness/runner/real_sizes.h"

#include "harness/base/text.h"
#include "harness/case/shape.h"
#include "harness/oracle/neutralise.h"
#include "harness/plan/mesh_space.h"

namespace rankcheck {
namespace {

constexpr double kMostUsualElements = 1 << 18;
constexpr int kMostUsualRanks = 64;
constexpr int kMostUsualSteps = 12;

// With every size generic; and then with one of them left as it is, for a fault that needs it.
// None has a step after the failing one.
std::vector<Case> smaller_versions(const Space& space, const Case& large, int failing_step) {
  Case so_far = large;
  so_far.steps.resize(std::min<std::size_t>(failing_step + 1, large.steps.size()));
  std::vector<Neutraliser> changes = neutralisers(space);
  std::erase_if(changes, [](const Neutraliser& each) { return each.trait != Trait::size; });
  std::vector<Case> versions;
  for (int kept = -1; kept < std::ssize(changes); ++kept) {
    Case small = so_far;
    for (int index = 0; index < std::ssize(changes); ++index) {
      if (index == kept) continue;
      const Case before = small;
      changes[index].apply(small, 0);
      fit_edited(space, before, small);
    }
    if (small != large && space.contains(small) && !has_item(versions, small)) {
      versions.push_back(std::move(small));
    }
  }
  std::ranges::stable_sort(versions, {},
                           [&](const Case& each) { return input_elements(space.signature, each); });
  return versions;
}

}  // namespace

bool has_many_steps(const Case& test_case) {
  return std::ssize(test_case.steps) > kMostUsualSteps;
}

bool is_of_real_size(const Plan& plan, const Case& test_case) {
  return input_elements(plan.signature(), test_case) > kMostUsualElements ||
         test_case.world_size() > kMostUsualRanks || has_many_steps(test_case);
}

Job hurried_if_large(const Plan& plan, Job job) {
  if (job.question.effort == Effort::normal) {
    job.question.effort = is_of_real_size(plan, job.test_case) ? Effort::hasty : Effort::by_model;
  }
  return job;
}

bool is_hasty_failure(const Job& job, const Reply& reply) {
  const Effort effort = job.question.effort;
  return reply.outcome.failure &&
         (effort == Effort::hasty || (effort == Effort::by_model && reply.outcome.is_costly));
}

Reply settle_hasty_failure(Pool& pool, Job& job, Reply hasty) {
  job.question.effort = Effort::normal;
  const Failure failure = hasty.outcome.failure.value();
  // Each try could cost a time-out, and the size itself may be to blame.
  if (failure.is_death()) return hasty;
  const Space space = pool.plan().space_at_any_size();
  for (const Case& test_case : smaller_versions(space, job.test_case, failure.step)) {
    Job small = job;
    small.test_case = test_case;
    Reply reply = pool.run(small);
    if (!reply.outcome.failure || !reply.outcome.failure->same_fault_as(failure)) continue;
    job = std::move(small);
    return reply;
  }
  return is_about_the_run(failure) ? hasty : pool.run(job);
}

}  // namespace rankcheck
