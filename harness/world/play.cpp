#include "harness/world/play.h"

#include <c10/util/Type.h>
#include <memory>
#include "harness/base/heartbeat.h"
#include "harness/taps/noise.h"
#include "harness/taps/watch.h"
#include "harness/taps/widen.h"
#include "harness/tensors/gpu.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

std::unique_ptr<Tap> make_tap(const RunOptions& options, int rank, OpSummary& ops) {
  std::unique_ptr<Tap> tap;
  if (options.watch) tap = make_watch_tap(ops);
  if (options.noise) tap = make_noise_tap(*options.noise, rank, ops);
  return options.widen ? make_widening_tap(std::move(tap)) : std::move(tap);
}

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
  const std::unique_ptr<Tap> tap = make_tap(role.options, context.rank, report.ops);
  const std::unique_ptr<RankInstrument> instrument =
      role.options.instrument == nullptr ? nullptr : role.options.instrument->attach();
  context.instrument = instrument.get();
  context.replays_draws = role.replays_draws;
  context.like = role.plan.like;
  // A backend's rules would otherwise discard the case, where they are to fail the subject.
  if (part != Part::subject) context.like.why = Likeness::Why::assumed;
  if (const int size = role.test_case.ranks_per_node();
      size < context.world_size && !role.defines_output) {
    context.node = {.rank = context.rank % size, .size = size};
  }
  try {
    TrainingLoop loop(role, tap.get(), report.record);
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
  context.instrument = nullptr;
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
    run.ops.dtypes.merge(report.ops.dtypes);
    run.ops.has_kinks = run.ops.has_kinks || report.ops.has_kinks;
    run.calls += report.calls;
    run.waits_in_backward += report.waits_in_backward;
  });
  run.failure = simulator.failure();
  run.warnings = simulator.warnings();
  return run;
}

}  // namespace rankcheck
