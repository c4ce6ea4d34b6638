#include "harness/world/run.h"

#include "harness/base/heartbeat.h"
#include "harness/case/shape.h"
#include "harness/world/play.h"
#include "harness/world/real_world.h"

namespace rankcheck {
namespace {

Run simulate(const Role& role, const RankAction& action = &TrainingLoop::run_steps) {
  const int ranks = role.contract.ranks();
  Simulator simulator(ranks, role.test_case.schedule, role.options.eager);
  return collect_run(simulator, ranks, [&](int) { return play_rank(role, action); });
}

Run simulate_reference(const Role& role, const RankAction& action = &TrainingLoop::run_steps) {
  Heartbeat& heartbeat = *Heartbeat::current();
  heartbeat.start_run(true, numbers_in(role.batch));
  Run run = simulate(role, action);
  heartbeat.reference_seconds = heartbeat.seconds_in_run();
  return run;
}

}  // namespace

Batch prepare_batch(const Plan& plan, const Case& test_case) {
  Heartbeat::current()->start_case(most_rows(test_case));
  Batch batch = make_batch(plan.signature(), test_case);
  if (!plan.reference.stateful && !plan.signature().has_modules()) return batch;
  // Built in the case's dtype, so that its state is already rounded. If it raises, so will the
  // reference itself, which is where that is reported.
  const RunOptions options{.in_case_dtype = true};
  Batch started = batch;
  simulate_reference(reference_role(plan, test_case, batch, options),
                     [&](TrainingLoop& loop) { loop.copy_state_to(started); });
  return started;
}

Run run_subject(const Plan& plan, const Case& test_case, const Batch& batch,
                const RunOptions& options) {
  Heartbeat::current()->start_run(false, numbers_in(batch));
  if (plan.real_world != nullptr) return plan.real_world->run(plan, test_case, batch, options);
  return simulate(subject_role(plan, test_case, batch, options));
}

Run run_reference(const Plan& plan, const Case& test_case, const Batch& batch,
                  const RunOptions& options) {
  return simulate_reference(reference_role(plan, test_case, batch, options));
}

}  // namespace rankcheck
