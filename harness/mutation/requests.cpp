#include "harness/mutation/requests.h"

#include "harness/base/heartbeat.h"
#include "harness/mutation/fixed_test.h"
#include "harness/oracle/investigation.h"
#include "harness/oracle/judging.h"
#include "harness/places/probes/trace.h"
#include "harness/search/generator.h"
#include "rankcheck/errors.h"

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

// As a finding's is made generic, before its line is looked for.
Case generic_killer(const Plan& plan, const Mutant& mutant, const Case& killer,
                    const Question& question) {
  try {
    const TrialPtr trial =
        make_trial(with_changes(plan, {.mutant = mutant}), killer, Effort::normal, {});
    Judged judged = judge_case(*trial, question);
    const std::optional<Failure>& failure = judged.outcome.failure;
    if (!failure || is_about_the_run(*failure)) return killer;
    const Investigation investigation(judged.trial->plan, question, {judged.trial, *failure});
    return investigation.anchor().test_case();
  } catch (const UsageError&) {
    return killer;
  }
}

int rank_of_own_line(const Plan& plan, const Settings& settings, const Mutant& mutant, int killer) {
  // No repair is printed, so these need only tell a true one from a lucky one.
  constexpr int kFreshCases = 16;
  leave_note(0);
  const Question question = question_for(plan, settings, true);
  const Case failing =
      generic_killer(plan, mutant, generate_case(plan.space, settings.seed, killer), question);
  const std::vector<Place> places =
      locate(plan, failing, question, {.seed = ~settings.seed, .cases = kFreshCases}, mutant)
          .places;
  const auto own = std::ranges::find_if(places, [&](const Place& place) {
    return place.file == mutant.place.file && place.line == mutant.place.line;
  });
  return own == places.end() ? 0 : static_cast<int>(own - places.begin()) + 1;
}

}  // namespace

Reply serve_request(const Plan& plan, const Settings& settings, bool fixed_test,
                    const MutantRequest& request) {
  if (std::holds_alternative<FindSites>(request.task)) {
    return {.answer =
                pack(SurveyResult{.mutants = survey_mutants(plan, survey_cases(plan)),
                                  .fixed_test_holds = fixed_test && passes_fixed_test(plan)})};
  }
  if (const auto* wanted = std::get_if<Screen>(&request.task)) {
    return {.answer = pack(screen(plan, settings, wanted->mutants, wanted->cases))};
  }
  if (const auto* wanted = std::get_if<FindPlace>(&request.task)) {
    return {.answer = pack(rank_of_own_line(plan, settings, request.mutant, wanted->killer)),
            .retires = plan.subject.factory.host != nullptr};
  }
  MutantTester tester(plan, settings, request.mutant, fixed_test, leave_note<MutantOutcome>);
  Packed answer;
  if (const auto* check = std::get_if<TryCheck>(&request.task)) {
    answer = pack(tester.run(check->first));
  } else if (const auto* wider = std::get_if<TryWider>(&request.task)) {
    answer = pack(tester.run_wider(wider->cases));
  } else {
    answer = pack(killers_among(tester, std::get<FindKillers>(request.task)));
  }
  return {.answer = answer, .retires = tester.has_tainted_worker()};
}

}  // namespace rankcheck
