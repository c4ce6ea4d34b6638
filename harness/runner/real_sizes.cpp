#include "harness/runner/real_sizes.h"

#include "harness/case/shape.h"
#include "harness/oracle/neutralise.h"
#include "harness/plan/mesh_space.h"

namespace rankcheck {
namespace {

constexpr double kMostUsualElements = 1 << 18;
constexpr int kMostUsualRanks = 64;

// With every size generic; and then with one of them left as it is, for a fault that needs it.
std::vector<Case> smaller_versions(const Space& space, const Case& large) {
  std::vector<Neutraliser> changes = neutralisers(space);
  std::erase_if(changes, [](const Neutraliser& each) { return each.trait != Trait::size; });
  std::vector<Case> versions;
  for (int kept = -1; kept < std::ssize(changes); ++kept) {
    Case small = large;
    for (int index = 0; index < std::ssize(changes); ++index) {
      if (index == kept) continue;
      const Case before = small;
      changes[index].apply(small, 0);
      fit_edited(space, before, small);
    }
    if (small != large && space.contains(small)) versions.push_back(std::move(small));
  }
  std::ranges::stable_sort(versions, {},
                           [&](const Case& each) { return input_elements(space.signature, each); });
  return versions;
}

}  // namespace

bool is_of_real_size(const Plan& plan, const Case& test_case) {
  return input_elements(plan.signature(), test_case) > kMostUsualElements ||
         test_case.world_size() > kMostUsualRanks;
}

Job hurried_if_large(const Plan& plan, Job job) {
  if (job.question.effort == Effort::normal && is_of_real_size(plan, job.test_case)) {
    job.question.effort = Effort::hasty;
  }
  return job;
}

Reply settle_hasty_failure(Pool& pool, Job& job, Reply hasty) {
  job.question.effort = Effort::normal;
  const Failure failure = hasty.outcome.failure.value();
  // Each try could cost a time-out, and the size itself may be to blame.
  if (failure.is_death()) return hasty;
  for (const Case& test_case : smaller_versions(pool.plan().space_at_any_size(), job.test_case)) {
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
