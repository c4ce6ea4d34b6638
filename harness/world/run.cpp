#include "harness/world/run.h"

#include "harness/base/heartbeat.h"
#include "harness/base/process.h"
#include "harness/base/random.h"
#include "harness/calls/run_setup.h"
#include "harness/case/precision.h"
#include "harness/case/shape.h"
#include "harness/tensors/huge_pages.h"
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

RunOptions with_edits(const Plan& plan, RunOptions options) {
  options.instrument = plan.edits.get();
  return options;
}

Run simulate_reference(const RunRequest& request) {
  Heartbeat& heartbeat = *Heartbeat::current();
  heartbeat.start_run(true, numbers_in(request.batch));
  Run run = simulate(request);
  heartbeat.reference_seconds = heartbeat.seconds_in_run();
  return run;
}

// A bias of zeros may be added any number of times, and a gain of ones left out. Eighths are exact
// in every dtype.
void move_constant_parameters(const Case& test_case, Batch& batch) {
  for (auto& [name, start] : batch.parameters) {
    const auto all_are = [&](double constant) {
      return std::ranges::count(start->data, constant) == std::ssize(start->data);
    };
    if (!all_are(0) && !all_are(1)) continue;
    Random random = Random(test_case.seed).at("constants").at(name);
    Array values = start;
    for (double& value : values.data) value += (static_cast<double>(random.below(9)) - 4) / 8;
    start = std::move(values);
    batch.moved.push_back(name);
  }
}

void add_starting_state(const Plan& plan, const Case& test_case, Batch& batch) {
  // Built in the case's dtype, so that its state is already rounded. If it raises, so will the
  // reference itself, which is where that is reported.
  std::optional<Plan> alone;  // Only one rank has all of a parameter that a layout splits.
  if (!plan.has_reference() && !test_case.axes.empty()) {
    alone.emplace(plan).set_reference(Plan::Reference::itself);
  }
  Run start = simulate_reference(
      {Part::start_of_reference, alone ? *alone : plan, test_case, batch, {.in_case_dtype = true}});
  for (StepRecord& state : start.ranks.back().steps) {
    batch.parameters = std::move(state.parameters);
    batch.buffers = std::move(state.buffers);
  }
  if (!test_case.axes.empty()) move_constant_parameters(test_case, batch);
}

void add_draws(const Plan& plan, const Case& test_case, Batch& batch) {
  RunOptions options;
  const Run run = run_reference_somehow(plan, test_case, batch, options);
  const RankRecord& rank = run.ranks.front();
  for (std::size_t step = 0; step < rank.steps.size(); ++step) {
    batch.steps[step].draws = rank.steps[step].draw_shapes;
  }
  batch.has_unshared_draws = rank.has_unshared_draws || run.failure;
}

// Adds what all ranks of the run that have it agree on. Without a reference there are several.
void add_agreed(const Plan& plan, const Run& run, int step, SharedArrays StepRecord::* member,
                Dtype dtype, SharedArrays& agreed) {
  for (const auto& [name, values] : run.ranks.front().steps[step].*member) {
    const bool is_agreed = std::ranges::all_of(run.ranks, [&](const RankRecord& rank) {
      const SharedArrays& own = rank.steps[step].*member;
      return own.contains(name) && *own.at(name) == *values;
    });
    if (!is_agreed || plan.skips(name)) continue;
    Array rounded = values;
    for (double& value : rounded.data) value = round_to(dtype, value);
    agreed[name] = std::move(rounded);
  }
}

// Rounding would otherwise build up over the steps, and the optimizer would amplify it.
void add_course_of_reference(const Plan& plan, const Case& test_case, Batch& batch) {
  RunOptions options{.widen = plan.handling.is_shadowed};
  const Run run = run_reference_somehow(plan, test_case, batch, options);
  if (run.failure) return;
  const Dtype dtype = test_case.dtype;
  const bool replaces_gradients = !plan.handling.keeps_gradients && !plan.skips("gradient") &&
                                  plan.subject.declaration.scales.empty();
  for (int step = 0; step < std::ssize(batch.steps); ++step) {
    Batch::StepInputs& own = batch.steps[step];
    if (replaces_gradients)
      add_agreed(plan, run, step, &StepRecord::gradients, dtype, own.gradients);
    if (step == 0) continue;
    add_agreed(plan, run, step - 1, &StepRecord::parameters, dtype, own.start);
    add_agreed(plan, run, step - 1, &StepRecord::buffers, dtype, own.start);
    // An optimizer may keep float32 under 16-bit parameters.
    add_agreed(plan, run, step - 1, &StepRecord::optimizer,
               std::min(dtype, Dtype::float32, is_finer), own.start);
  }
}

}  // namespace

Batch prepare_batch(const Plan& plan, const Case& test_case) {
  Heartbeat::current()->start_case(most_rows(test_case));
  Batch batch = make_batch(plan.signature(), test_case);
  if (plan.reference.stateful || plan.signature().has_modules()) {
    add_starting_state(plan, test_case, batch);
    keep_large_freed_blocks(!has_large_model(batch));
    if (has_large_model(batch)) use_huge_pages_for_tensors();
  }
  if (plan.handling.drawing == Drawing::shared) add_draws(plan, test_case, batch);
  if (plan.owns_steps() && !plan.handling.has_raw_gradients) {
    add_course_of_reference(plan, test_case, batch);
  }
  return batch;
}

Run run_reference_somehow(const Plan& plan, const Case& test_case, const Batch& batch,
                          RunOptions& options) {
  Run first = run_reference(plan, test_case, batch, options);
  if (!first.failure || first.misuse) return first;
  const bool may_parallelize =
      plan.reference_kind == Plan::Reference::itself && plan.has_parallelized_models();
  for (const auto& [widen, parallelizes] :
       {std::pair(false, true), std::pair(true, false), std::pair(true, true)}) {
    if ((widen && options.widen) || (parallelizes && !may_parallelize)) continue;
    RunOptions other = options;
    other.widen |= widen;
    other.parallelizes = parallelizes;
    Run run = run_reference(plan, test_case, batch, other);
    if (run.failure) continue;
    options = std::move(other);
    return run;
  }
  return first;
}

Run run_subject(const Plan& plan, const Case& test_case, const Batch& batch,
                const RunOptions& options) {
  Heartbeat::current()->start_run(false, numbers_in(batch));
  if (plan.edits && options.instrument == nullptr) {
    return run_subject(plan, test_case, batch, with_edits(plan, options));
  }
  const RunRequest request{Part::subject, plan, test_case, batch, options};
  return plan.real_world != nullptr ? plan.real_world->run(request) : simulate(request);
}

Run run_reference(const Plan& plan, const Case& test_case, const Batch& batch,
                  const RunOptions& options) {
  const bool is_edited =
      plan.edits_spare_reference ? !plan.has_reference() : plan.is_own_reference();
  if (plan.edits && options.instrument == nullptr && is_edited) {
    return run_reference(plan, test_case, batch, with_edits(plan, options));
  }
  return simulate_reference({Part::reference, plan, test_case, batch, options});
}

}  // namespace rankcheck
