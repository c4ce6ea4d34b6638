#include "harness/runner/confirmation.h"

#include "harness/runner/learning.h"
#include "harness/runner/real_sizes.h"
#include "harness/world/real_world.h"

namespace rankcheck {
namespace {

// State that is out of the watch's sight shows as soon as ranks, or two world sizes, share it.
constexpr std::size_t kConfirmedSizes = 2;
constexpr int kLargestConfirmedSize = 4;
constexpr std::size_t kConfirmedDiscards = 8;

constexpr std::string_view kRanOnThreadsAlone =
    "its model is large, so no pass was repeated with a process for each rank. If it keeps a "
    "rank's data where Python cannot see it, check a narrow model too";

Reply run_apart(Pool& pool, Job job, Isolation isolation) {
  job.needs.isolation = isolation;
  job.may_die = true;
  return pool.run(job);
}

bool goes_wrong(const Reply& reply) {
  return reply.outcome.failure || reply.problem;
}

Reply confirm_pass(Pool& pool, Job job, Reply reply) {
  const Plan& plan = pool.plan();
  std::set<int>& sizes = plan.habits->confirmed_sizes;
  const int ranks = job.test_case.world_size();
  const auto least = std::ranges::upper_bound(plan.space.world_sizes, 1);
  const bool is_small =
      ranks <= kLargestConfirmedSize || (least != plan.space.world_sizes.end() && ranks == *least);
  if (reply.outcome.inconclusive || ranks == 1 || !is_small || sizes.size() >= kConfirmedSizes) {
    return reply;
  }
  // Processes share no arrays, so that would take three times the memory.
  if (reply.outcome.has_large_model) {
    if (sizes.empty() && plan.real_world == nullptr)
      reply.outcome.notes.emplace(kRanOnThreadsAlone);
    return reply;
  }
  if (!sizes.insert(ranks).second) return reply;
  job.question.thorough = false;
  job.on_simulator = true;
  Reply apart = run_apart(pool, job, Isolation::kept_processes);
  if (!goes_wrong(apart) && !apart.outcome.discarded_because) return reply;
  isolate_beyond(*plan.habits, Isolation::threads);
  return confirmed(pool, job, std::move(apart));
}

// What the reference has kept from another case may be all that makes it raise.
Reply confirm_discard(Pool& pool, const Job& job, Reply reply, const std::string& reason) {
  Habits& habits = *pool.plan().habits;
  if (reply.isolation == Isolation::threads || habits.confirmed_discards.contains(reason) ||
      habits.confirmed_discards.size() >= kConfirmedDiscards) {
    return reply;
  }
  Reply fresh = run_apart(pool, job, Isolation::new_processes);
  if (fresh.outcome.discarded_because == reason) {
    habits.confirmed_discards.insert(reason);
  } else {
    isolate_beyond(habits, reply.isolation);
  }
  return fresh;
}

// All of a large case's noisy runs need not be made again, if it is off by just as much.
Reply fail_again_apart(Pool& pool, const Job& job, const Reply& first) {
  const Mismatch* known = first.outcome.failure ? first.outcome.failure->as<Mismatch>() : nullptr;
  if (known == nullptr) return run_apart(pool, job, Isolation::new_processes);
  const Job hurried = hurried_if_large(pool.plan(), job);
  Reply fresh = run_apart(pool, hurried, Isolation::new_processes);
  if (!is_hasty_failure(hurried, fresh)) return fresh;
  const auto* again = fresh.outcome.failure.value().as<Mismatch>();
  if (again == nullptr || again->key != known->key || again->error != known->error) {
    return run_apart(pool, job, Isolation::new_processes);
  }
  fresh.outcome.failure = first.outcome.failure;
  return fresh;
}

// Real ranks serve every world size, so what they have kept may be all that makes them fail.
Reply confirm_on_real_ranks(Pool& pool, Job job, Reply reply) {
  job.may_die = true;
  Job simulated = job;
  simulated.on_simulator = true;
  Reply fresh = run_apart(pool, simulated, Isolation::new_processes);
  if (goes_wrong(fresh)) {
    if (!goes_wrong(pool.run(simulated))) isolate_beyond(*pool.plan().habits, Isolation::threads);
    return fresh;
  }
  const RealWorld& world = *pool.plan().real_world;
  if (reply.death || !(world.is_fit() || world.can_restart())) return reply;
  // Forks do not run freely, so they cannot show what needs the backend's own timing. The Explainer
  // confirms such a failure on real ranks that are started anew.
  Job conducted = job;
  conducted.test_case.schedule &= ~1U;
  if (conducted.test_case != job.test_case && !goes_wrong(pool.run(conducted))) return reply;
  fresh = run_apart(pool, job, Isolation::new_processes);
  if (goes_wrong(fresh)) return reply;
  isolate_beyond(*pool.plan().habits, Isolation::threads);
  return fresh;
}

}  // namespace

Reply confirmed(Pool& pool, const Job& asked, Reply reply) {
  const Plan& plan = pool.plan();
  if (plan.runtime() == nullptr || reply.isolation == Isolation::new_processes) return reply;
  Job job = asked;
  // What a second run finds is a verdict too.
  if (job.question.effort != Effort::full) job.question.effort = Effort::normal;
  if (!goes_wrong(reply)) {
    if (const std::optional<std::string> reason = reply.outcome.discarded_because) {
      return confirm_discard(pool, job, std::move(reply), *reason);
    }
    return reply.isolation == Isolation::threads ? confirm_pass(pool, job, std::move(reply))
                                                 : reply;
  }
  if (plan.real_world != nullptr && !job.on_simulator && !reply.problem &&
      reply.isolation == Isolation::threads) {
    return confirm_on_real_ranks(pool, job, std::move(reply));
  }
  Job again = job;
  again.on_simulator |= reply.isolation == Isolation::threads;
  Reply fresh = fail_again_apart(pool, again, reply);
  if (!goes_wrong(fresh)) isolate_beyond(*plan.habits, reply.isolation);
  return fresh;
}

}  // namespace rankcheck
