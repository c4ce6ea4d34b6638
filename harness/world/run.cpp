#include "harness/world/run.h"

#include <fmt/format.h>

#include "harness/pulse.h"
#include "harness/world/rank_context.h"
#include "harness/world/rank_program.h"
#include "harness/world/simulator.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

Failure exception_failure(const SubjectError& error) {
  const RankContext& context = RankContext::current();
  return {.property = "completes",
          .cause = "exception",
          .message = fmt::format("Rank {} raised {}", context.rank, error.what()),
          .detail = error.traceback(),
          .kind = error.type(),
          .step = context.step};
}

// Runs `action` on a RankProgram for each rank of the role.
template <typename Action>
Run run_ranks(const Role& role, const Action& action) {
  Pulse::current()->start_run(role.is_reference);
  const int ranks = role.is_reference ? role.test_case.groups() : role.test_case.world_size();
  Run run;
  run.ranks.resize(ranks);
  Simulator simulator(ranks, role.test_case.schedule, role.options.eager);
  const auto raise = [&](const std::string& type, const std::string& message) {
    simulator.fail(exception_failure(SubjectError(type, message)));
  };
  simulator.run([&](int rank) {
    try {
      RankProgram program(role, run.ranks[rank], run.ops);
      action(program);
    } catch (const UsageError& error) {
      if (!simulator.failure()) run.misuse = error.what();
      raise("UsageError", error.what());
    } catch (const SubjectError& error) {
      simulator.fail(exception_failure(error));
    } catch (const c10::Error& error) {
      raise("c10::Error", error.what_without_backtrace());
    } catch (const std::exception& error) {
      raise(c10::demangle(typeid(error).name()), error.what());
    } catch (...) {
      raise("an exception", "it is not a std::exception");
    }
    run.calls += RankContext::current().calls;
    run.waits_in_backward += RankContext::current().waits_in_backward;
  });
  run.failure = simulator.failure();
  run.warnings = simulator.warnings();
  return run;
}

Run run_steps(const Role& role) {
  return run_ranks(role, [](RankProgram& program) { program.run_steps(); });
}

}  // namespace

Batch prepare_batch(const Plan& plan, const Case& test_case) {
  Batch batch = make_batch(plan.signature(), test_case);
  if (!plan.reference.stateful && !plan.signature().has_modules()) return batch;
  // Built in the case's dtype, so that its state is already rounded. If it raises, so will the
  // reference itself, which is where that is reported.
  const RunOptions options{.in_case_dtype = true};
  Batch started = batch;
  run_ranks({.plan = plan,
             .test_case = test_case,
             .batch = batch,
             .options = options,
             .is_reference = true},
            [&](RankProgram& program) { program.copy_state_to(started); });
  return started;
}

Run run_subject(const Plan& plan, const Case& test_case, const Batch& batch,
                const RunOptions& options) {
  return run_steps({.plan = plan, .test_case = test_case, .batch = batch, .options = options});
}

Run run_reference(const Plan& plan, const Case& test_case, const Batch& batch,
                  const RunOptions& options) {
  return run_steps({.plan = plan,
                    .test_case = test_case,
                    .batch = batch,
                    .options = options,
                    .is_reference = true});
}

}  // namespace rankcheck
