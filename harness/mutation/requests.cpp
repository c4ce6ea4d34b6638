#include "harness/mutation/requests.h"

#include "harness/base/heartbeat.h"
#include "harness/mutation/fixed_test.h"

namespace rankcheck {
namespace {

template <typename Answer>
void leave_note(const Answer& answer) {
  Heartbeat::current()->leave_note(pack(answer).bytes);
}

// Cases after one that kills the worker count as not killing.
std::vector<int> killers_among(MutantTester& tester, const FindKillers& wanted) {
  std::vector<int> killers;
  for (const int index : wanted.cases) {
    killers.push_back(index);
    leave_note(killers);
    if (!tester.is_killed_by(index)) killers.pop_back();
    if (!wanted.all && !killers.empty()) break;
  }
  return killers;
}

}  // namespace

Reply serve_request(const Plan& plan, const Settings& settings, bool fixed_test,
                    const MutantRequest& request) {
  if (std::holds_alternative<FindSites>(request.task)) {
    return {.answer =
                pack(SurveyResult{.mutants = survey_mutants(plan, survey_cases(plan)),
                                  .fixed_test_holds = fixed_test && passes_fixed_test(plan)})};
  }
  MutantTester tester(plan, settings, request.mutant, fixed_test, leave_note<MutantOutcome>);
  Packed answer;
  if (const auto* check = std::get_if<TryCheck>(&request.task)) {
    answer = pack(tester.run(check->first));
  } else if (const auto* wider = std::get_if<TryStretch>(&request.task)) {
    answer = pack(tester.run_stretch(wider->stretch));
  } else {
    answer = pack(killers_among(tester, std::get<FindKillers>(request.task)));
  }
  return {.answer = answer, .retires = tester.has_tainted_worker()};
}

}  // namespace rankcheck
