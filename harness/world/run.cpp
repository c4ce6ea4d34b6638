#include "harness/world/run.h"

#include "harness/base/heartbeat.h"
#include "harness/calls/run_setup.h"
#include "harness/case/shape.h"
#include "harness/world/play.h"
#include "harness/world/rank_processes.h"
#include "harness/world/real_world.h"

namespace rankcheck {
namespace {

Run simulate(const RunRequest& request) {
  if (RankProcesses* processes = RunSetup::current().processes) return processes->run(request, {});
  const Role role = role_of(request);
  const int ranks = role.contract.ranks();
  Simulator simulator(ranks, role.test_case.schedule, role.options.eager);
  return collect_run(simulator, ranks, [&](int) { return play_rank(role, request.part); });
}

Run simulate_reference(const RunRequest& request) {
  Heartbeat& heartbeat = *Heartbeat::current();
  heartbeat.start_run(true, numbers_in(request.batch));
  Run run = simulate(request);
  heartbeat.reference_seconds = heartbeat.seconds_in_run();
  return run;
}

void add_starting_state(const Plan& plan, const Case& test_case, Batch& batch) {
  // Built in the case's dtype, so that its state is already rounded. If it raises, so will the
  // reference itself, which is where that is reported.
  Run start = simulate_reference(
      {Part::start_of_reference, plan, test_case, batch, {.in_case_dtype = true}});
  for (StepRecord& state : start.ranks.back().steps) {
    batch.parameters = std::move(state.parameters);
    batch.buffers = std::move(state.buffers);
  }
}

void add_draws(const Plan& plan, const Case& test_case, Batch& batch) {
  Run run = run_reference(plan, test_case, batch);
  if (run.failure) run = run_reference(plan, test_case, batch, {.widen = true});
  const RankRecord& rank = run.ranks.front();
  for (std::size_t step = 0; step < rank.steps.size(); ++step) {
    batch.steps[step].draws = rank.steps[step].draw_shapes;
  }
  batch.has_unshared_draws = rank.has_unshared_draws || run.failure;
}

}  // namespace

Batch prepare_batch(const Plan& plan, const Case& test_case) {
  Heartbeat::current()->start_case(most_rows(test_case));
  Batch batch = make_batch(plan.signature(), test_case);
  if (plan.reference.stateful || plan.signature().has_modules()) {
    add_starting_state(plan, test_case, batch);
  }
  if (plan.handling.drawing == Drawing::shared) add_draws(plan, test_case, batch);
  return batch;
}

Run run_subject(const Plan& plan, const Case& test_case, const Batch& batch,
                const RunOptions& options) {
  Heartbeat::current()->start_run(false, numbers_in(batch));
  const RunRequest request{Part::subject, plan, test_case, batch, options};
  return plan.real_world != nullptr ? plan.real_world->run(request) : simulate(request);
}

Run run_reference(const Plan& plan, const Case& test_case, const Batch& batch,
                  const RunOptions& options) {
  return simulate_reference({Part::reference, plan, test_case, batch, options});
}

}  // namespace rankcheck
