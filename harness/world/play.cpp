#include "harness/world/play.h"

#include <c10/util/Type.h>
#include <memory>
#include "harness/base/heartbeat.h"
#include "harness/tensors/gpu.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

// Whether the exception that is being handled comes from another language, and not from the engine.
bool is_from_host() {
  try {
    throw;
  } catch (const SubjectError&) {
    return true;
  } catch (...) {
    return false;
  }
}

// Of the exception that is being handled.
Raised describe_exception(std::optional<std::string>& misuse) {
  try {
    throw;
  } catch (const UsageError& error) {
    misuse = error.what();
    return {.type = "UsageError", .message = error.what()};
  } catch (const SubjectError& error) {
    return error.raised();
  } catch (const c10::Error& error) {
    return {.type = "c10::Error",
            .message = error.what_without_backtrace(),
            .loses_device = dynamic_cast<const c10::AcceleratorError*>(&error) != nullptr};
  } catch (const std::exception& error) {
    return {.type = c10::demangle(typeid(error).name()), .message = error.what()};
  } catch (...) {
    return {.type = "an exception", .message = "it is not a std::exception"};
  }
}

}  // namespace

Role role_of(const RunRequest& request) {
  const auto role = request.part == Part::subject ? subject_role : reference_role;
  return role(request.plan, request.test_case, request.batch, request.options);
}

RankReport play_rank(const Role& role, Part part) {
  RankContext& context = RankContext::current();
  RankReport report;
  RunTaps taps(role, report.ops, report.record);
  context.replays_draws = role.replays_draws;
  context.like = role.plan.like;
  // A backend's rules would otherwise discard the case, where they are to fail the subject.
  if (part != Part::subject) context.like.why = Likeness::Why::assumed;
  if (const int size = role.test_case.ranks_per_node();
      size < context.world_size && !role.defines_output) {
    context.node = {.rank = context.rank % size, .size = size};
  }
  try {
    TrainingLoop loop(role, taps, report.record);
    if (part == Part::start_of_reference) {
      Batch start;
      loop.copy_state_to(start);
      report.record.steps.push_back(
          {.buffers = std::move(start.buffers), .parameters = std::move(start.parameters)});
    } else {
      loop.run_steps();
    }
  } catch (...) {
    Raised raised = describe_exception(report.misuse);
    raised.rank = context.rank;
    raised.loses_device = raised.loses_device || !still_works(context.device);
    if (raised.loses_device) Heartbeat::current()->lost_device = true;
    if (role.factory.host && !report.misuse && !raised.loses_device && !is_from_host()) {
      report.misuse = "rankcheck cannot handle what it returns or holds: " + raised.message;
    }
    report.failure = incomplete_run(std::move(raised), context.step);
  }
  report.calls = context.calls;
  report.waits_in_backward = context.waits_in_backward;
  return report;
}

Run collect_run(Simulator& simulator, int ranks, const std::function<RankReport(int rank)>& play) {
  Run run;
  run.ranks.resize(ranks);
  simulator.run([&](int rank) {
    RankReport report = play(rank);
    if (report.failure && !simulator.failure()) {
      run.misuse = report.misuse;
      simulator.fail(*report.failure);
    }
    run.ranks[rank] = std::move(report.record);
    run.ops.add(report.ops);
    run.calls += report.calls;
    run.waits_in_backward += report.waits_in_backward;
  });
  run.failure = simulator.failure();
  run.warnings = simulator.warnings();
  return run;
}

}  // namespace rankcheck
