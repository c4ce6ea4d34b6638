#include "harness/mutation/mutant_tester.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <numeric>
#include <string>
#include <tuple>
#include "harness/base/text.h"
#include "harness/case/array.h"
#include "harness/case/precision.h"
#include "harness/mutation/fixed_test.h"
#include "harness/mutation/needs.h"
#include "harness/mutation/screening.h"
#include "harness/oracle/judging.h"
#include "harness/oracle/property.h"
#include "harness/report/words/failures.h"
#include "harness/runner/job.h"
#include "harness/search/generator.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

Question hasty(Question question) {
  question.effort = Effort::hasty;
  return question;
}

// The check's cases, `first` before the others. A killer is run many times over, to learn what it
// needed, so the cheapest of the first few go next.
std::vector<int> order_of_cases(const Plan& plan, const Settings& settings,
                                const std::vector<int>& first) {
  constexpr int kSortedByCost = 24;
  std::vector<std::tuple<bool, std::int64_t, int>> by_cost;
  for (int index = 0; index < std::min(kSortedByCost, settings.cases); ++index) {
    const Case each = generate_case(plan.space, settings.seed, index);
    by_cost.emplace_back(each.dtype != Dtype::float64, each.world_size() * std::ssize(each.steps),
                         index);
  }
  std::ranges::sort(by_cost);
  std::vector<int> order = first;
  for (int turn = 0; turn < settings.cases; ++turn) {
    const int index = turn < std::ssize(by_cost) ? std::get<2>(by_cost[turn]) : turn;
    if (!has_item(first, index)) order.push_back(index);
  }
  return order;
}

}  // namespace

void add_later(MutantOutcome& outcome, MutantOutcome later) {
  later.result.cases += outcome.result.cases;
  later.result.cases_changed += outcome.result.cases_changed;
  outcome = std::move(later);
}

void conclude(MutantOutcome& outcome) {
  outcome.undecided = false;
  MutantResult& result = outcome.result;
  if (result.cases_changed == 0) {
    result.advice = "it never took effect in a conclusive case";
    return;
  }
  result.status = MutantStatus::equivalent;
  result.advice.clear();
}

std::vector<Case> survey_cases(const Plan& plan) {
  constexpr int kOfDeclared = 64;
  constexpr int kOfChecked = 16;
  std::vector<Case> cases;
  cases.reserve(kOfDeclared + kOfChecked);
  for (int index = 0; index < kOfDeclared + kOfChecked; ++index) {
    cases.push_back(generate_case(index < kOfDeclared ? plan.declared : plan.space, 0, index));
  }
  return cases;
}

MutantTester::MutantTester(const Plan& plan, const Settings& settings, const Mutant& mutant,
                           bool fixed_test, std::function<void(const MutantOutcome&)> may_die)
    : plan_(plan),
      settings_(settings),
      fixed_test_(fixed_test),
      injection_(mutant),
      may_die_(std::move(may_die)),
      outcome_{.result = {.id = mutant.id,
                          .operator_name = mutant.operator_name,
                          .location = mutant.location,
                          .place = mutant.place}} {}

// Leaves in `latest_` nothing at all for a case in which the mutant takes no effect.
bool MutantTester::kills(const Case& test_case, const Question& question) {
  latest_ = {};
  injection_.took_effect();
  try {
    Trial trial(plan_, test_case, question.effort, injection_.options());
    trial.subject();
    // A thorough question also runs other cases, in which it may.
    if (injection_.took_effect() || (question.thorough && plan_.signature().contrastive))
      latest_ = judge_case(trial, question).outcome;
  } catch (const UsageError&) {
    latest_.failure = incomplete_run(Raised{.type = "UsageError"});
  }
  return latest_.failure.has_value();
}

bool MutantTester::kills_and_counts(const Case& test_case, const Question& question) {
  MutantResult& result = outcome_.result;
  ++result.cases;
  result.properties = {"completes"};
  may_die_(outcome_);
  const bool killed = kills(test_case, question);
  result.properties.clear();
  if (killed) result.properties = {latest_.failure->property};
  if (killed || (!latest_.judged.empty() && !latest_.inconclusive)) ++result.cases_changed;
  return killed;
}

// What `skip` leaves out may differ from the reference's by design, and there may be no reference.
// So the mutant's results are compared with the subject's own.
std::optional<std::string> MutantTester::find_unjudged_change(const Case& test_case) {
  const Declaration& declaration = plan_.subject.declaration;
  const bool judges_all =
      declaration.skip.empty() && declaration.stops.empty() && plan_.has_reference();
  if (judges_all || is_half(computing_dtype(test_case))) return {};
  Plan whole = plan_;
  whole.subject.declaration.skip.clear();
  Trial plain(whole, test_case);
  if (plain.discarded_because() || plain.subject().failure) return {};
  const Run run = run_subject(whole, test_case, plain.batch, injection_.options());
  if (run.failure) return {};
  const Quantities mutated = plain.reduce(run);
  const std::vector<Quantity>& own = plain.got().all;
  for (std::size_t i = 0; i < std::min(own.size(), mutated.all.size()); ++i) {
    const Quantity* expected = plain.reference().quantities().counterpart_of(own[i]);
    if (expected == nullptr || !all_finite(own[i].value) || *own[i].value == *mutated.all[i].value)
      continue;
    plain.settle();
    // Either may be a whole tolerance off, and that grows with a tensor that is larger by design.
    const double larger = expected->size > 0 ? std::max(1.0, own[i].size / expected->size) : 1;
    if (max_difference(own[i].value->data, mutated.all[i].value->data) >
        2 * larger * plain.tolerance().of(*expected)) {
      return describe(own[i].key);
    }
  }
  return {};
}

bool MutantTester::holds_unmutated(const Case& test_case) {
  Trial trial(plan_, test_case);
  return !judge_case(trial, question_for(plan_, settings_, false)).outcome.failure;
}

bool MutantTester::is_killed_by(int index) {
  const Case test_case = generate_case(plan_.space, settings_.seed, index);
  const bool killed = kills(test_case, hasty(question_for(plan_, settings_, is_thorough(index))));
  tainted_ = tainted_ || (plan_.subject.factory.host && !holds_unmutated(test_case));
  return killed;
}

void MutantTester::try_fixed_test() {
  if (!fixed_test_) return;
  outcome_.result.killed_by_fixed_test = true;
  may_die_(outcome_);
  outcome_.result.killed_by_fixed_test = !passes_fixed_test(plan_, injection_.options());
}

void MutantTester::profile(Case& killer, const Space& space, const Question& question) {
  const Failure first = *latest_.failure;
  const Case found = killer;
  try_fixed_test();
  may_die_(outcome_);
  Question rest = hasty(question);
  rest.thorough = true;
  for (std::string failed = first.property; !is_about_the_run(failed);) {
    rest.properties.erase(failed);
    if (!kills(found, rest)) break;
    failed = latest_.failure->property;
    outcome_.result.properties.push_back(failed);
  }
  may_die_(outcome_);
  outcome_.result.needs =
      needs_of(space, killer, [&](const Case& each) { return kills(each, hasty(question)); });
}

void MutantTester::advise(Case killer, const Space& wide) {
  const Question all = question_for(plan_, {}, true);
  profile(killer, wide, all);
  may_die_(outcome_);
  std::vector<std::string> flags = flags_to_reach(
      plan_.space, wide, killer, [&](const Case& each) { return kills(each, hasty(all)); });
  if (!kills(killer, hasty(question_for(plan_, settings_, true))) && kills(killer, hasty(all))) {
    flags.push_back("--properties " + latest_.failure->property);
  }
  outcome_.result.advice = flags.empty() ? "killed with more --cases"
                                         : fmt::format("killed with {}", fmt::join(flags, " "));
}

MutantOutcome MutantTester::run_wider(const std::vector<int>& cases) {
  MutantResult& result = outcome_.result;
  const Space wide = wide_space(plan_);
  result.status = MutantStatus::survived;
  result.advice = "killed by a wider search";
  outcome_.killer = -1;
  for (const int index : cases) {
    const Case test_case = wide_case(wide, settings_, index);
    if (!kills_and_counts(test_case, question_for(plan_, {}, is_thorough(index)))) {
      const auto changed = latest_.judged.empty() ? std::nullopt : find_unjudged_change(test_case);
      if (!changed) continue;
      result.advice =
          fmt::format("it changes {}, which {}", *changed,
                      plan_.subject.declaration.skip.empty() ? "no reference is there to show"
                                                             : "only its skip hides");
      return outcome_;
    }
    Trial unmutated(plan_, test_case);
    if (judge_case(unmutated, question_for(plan_, {}, is_thorough(index))).outcome.failure) {
      result.advice = "not judged further: the subject itself fails on a wider search";
      tainted_ = true;
    } else {
      advise(test_case, wide);
    }
    return outcome_;
  }
  outcome_.undecided = true;
  return outcome_;
}

MutantOutcome MutantTester::run(const std::vector<int>& first) {
  outcome_.result.status = MutantStatus::killed;
  for (const int index : order_of_cases(plan_, settings_, first)) {
    outcome_.killer = index;
    const Case test_case = generate_case(plan_.space, settings_.seed, outcome_.killer);
    const Question question = question_for(plan_, settings_, is_thorough(outcome_.killer));
    if (!kills_and_counts(test_case, question)) continue;
    Case plainest = test_case;
    profile(plainest, plan_.declared, question);
    tainted_ = !holds_unmutated(test_case);
    return outcome_;
  }
  std::vector<int> wider(kWideCasesJudgedAtOnce);
  std::iota(wider.begin(), wider.end(), 0);
  return run_wider(wider);
}

}  // namespace rankcheck
