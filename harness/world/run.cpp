#include "harness/world/run.h"

#include "harness/base/heartbeat.h"
#include "harness/world/rank_report.h"
#include "harness/world/real_world.h"

namespace rankcheck {
namespace {

Run simulate(const Role& role,
             const std::function<void(RankProgram&)>& action = &RankProgram::run_steps) {
  Heartbeat::current()->start_run(role.is_reference);
  const int ranks = role.is_reference ? role.test_case.groups() : role.test_case.world_size();
  Simulator simulator(ranks, role.test_case.schedule, role.options.eager);
  return collect_run(simulator, ranks, [&](int) { return play_rank(role, action); });
}

}  // namespace

Batch prepare_batch(const Plan& plan, const Case& test_case) {
  Batch batch = make_batch(plan.signature(), test_case);
  if (!plan.reference.stateful && !plan.signature().has_modules()) return batch;
  // Built in the case's dtype, so that its state is already rounded. If it raises, so will the
  // reference itself, which is where that is reported.
  const RunOptions options{.in_case_dtype = true};
  Batch started = batch;
  simulate({.plan = plan,
            .test_case = test_case,
            .batch = batch,
            .options = options,
            .is_reference = true},
           [&](RankProgram& program) { program.copy_state_to(started); });
  return started;
}

Run run_subject(const Plan& plan, const Case& test_case, const Batch& batch,
                const RunOptions& options) {
  if (plan.real_world != nullptr) return plan.real_world->run(plan, test_case, batch, options);
  return simulate({.plan = plan, .test_case = test_case, .batch = batch, .options = options});
}

Run run_reference(const Plan& plan, const Case& test_case, const Batch& batch,
                  const RunOptions& options) {
  return simulate({.plan = plan,
                   .test_case = test_case,
                   .batch = batch,
                   .options = options,
                   .is_reference = true});
}

}  // namespace rankcheck
