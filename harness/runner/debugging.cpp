#include "harness/runner/debugging.h"

#include "harness/base/process.h"
#include "harness/calls/run_setup.h"
#include "harness/cluster/forked_ranks.h"

namespace rankcheck {
namespace {

// The stuck call of a rank, or else its last.
const RankCalls::Entry* call_at_fault(const RankCalls& rank) {
  const auto stuck = std::ranges::find_if(rank.calls, &RankCalls::Entry::stuck);
  if (stuck != rank.calls.end()) return &*stuck;
  return rank.calls.empty() ? nullptr : &rank.calls.back();
}

}  // namespace

DebugRequest stop_for(const std::optional<Failure>& failure, const std::vector<Place>& places,
                      std::optional<int> rank) {
  const auto at_call = [&](int own_rank, const CallSummary& call) {
    return DebugRequest{.rank = rank.value_or(own_rank),
                        .at_start = call.origin.place.file.empty(),
                        .at_place = call.origin.place};
  };
  DebugRequest at_start{.rank = rank.value_or(0), .at_start = true};
  if (!failure) return at_start;
  if (const auto* raised = failure->as<Raised>()) {
    if (rank.value_or(raised->rank) != raised->rank) return at_start;
    return {.rank = raised->rank, .at_exception = true};
  }
  if (const auto* refused = failure->as<Refused>()) return at_call(refused->rank, refused->call);
  if (const auto* hang = failure->as<MayHang>()) return at_call(hang->rank, hang->call);
  if (const auto* change = failure->as<ChangedBeforeWait>())
    return at_call(change->rank, change->call);
  for (int each = 0; each < std::ssize(failure->trace); ++each) {
    const RankCalls::Entry* entry = call_at_fault(failure->trace[each]);
    if (entry != nullptr && (rank ? *rank == each : entry->stuck))
      return at_call(each, entry->call);
  }
  if (places.empty()) return at_start;
  return {.rank = rank.value_or(0),
          .at_place = {.file = places.front().file, .line = places.front().line}};
}

void run_in_debugger(const Plan& plan, const Case& test_case, const DebugRequest& request) {
  const auto run = [&] {
    Plan simulated = plan;
    simulated.real_world = nullptr;
    const std::unique_ptr<RankProcesses> processes = make_forked_ranks(simulated);
    Needs& needs = plan.habits->needs;
    needs.isolation = Isolation::kept_processes;
    RunSetup::current() = {.needs = needs, .processes = processes.get()};
    const Batch batch = prepare_batch(simulated, test_case);
    plan.runtime()->debug(request);
    run_subject(simulated, test_case, batch);
  };
  await_companion(start_companion(run, plan.subject.factory.fork));
}

}  // namespace rankcheck
