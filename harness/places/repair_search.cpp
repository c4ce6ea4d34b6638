#include "harness/places/repair_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/oracle/neutralise.h"
#include "harness/oracle/property.h"
#include "harness/places/candidates.h"
#include "harness/places/fitted_factors.h"
#include "harness/search/generator.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

constexpr std::size_t kMostFaults = 3;
// The rest of the time is kept for the fresh cases.
constexpr double kShareForCandidates = 0.7;
// Fewer would not cover the world sizes and dtypes.
constexpr int kLeastFreshCases = 10;
constexpr int kVariantsOfACase = 3;

Repair all_of(const std::vector<Repair>& faults, const Repair& more = {}) {
  Repair all;
  for (const Repair& fault : faults) all.insert(all.end(), fault.begin(), fault.end());
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

std::optional<double> factor_to_mend(const Judged& failing) {
  const auto* mismatch = failing.outcome.failure->as<Mismatch>();
  if (mismatch == nullptr || !failing.trial->has_compared()) return std::nullopt;
  return factor_of_tensor(*failing.trial, mismatch->key);
}

// A failure that the other would have hidden.
bool is_further(const Failure& after, const Failure& before) {
  if (is_about_the_run(after)) return false;
  const std::vector<std::string> names = property_names();
  const auto position = [&](const Failure& failure) {
    return std::pair(failure.step, std::ranges::find(names, failure.property));
  };
  return position(after) > position(before);
}

// Many a wrong change lets the run end, or hides a wrong gradient from one rank too.
bool may_only_hide(const Repair& candidate, const Failure& failure) {
  return is_about_the_run(failure) || candidate.front().kind == Change::Kind::no_op;
}

bool is_progress(const Failure& left, const Failure& before, bool must_hold) {
  return !must_hold && is_further(left, before);
}

}  // namespace

bool RepairSearch::has_used(double share) const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count() >
         share * limits_.seconds;
}

std::optional<Judged> RepairSearch::judge(const Repair& repair, const Case& test_case) const {
  try {
    const TrialPtr trial =
        make_trial(with_changes(plan_, {repair, mutant_}), test_case, Effort::normal, {});
    Judged judged = judge_case(*trial, question_);
    if (judged.trial.get() == trial.get()) judged.trial = trial;
    return judged;
  } catch (const UsageError&) {
    return std::nullopt;
  } catch (const ReferenceError&) {
    return std::nullopt;
  }
}

Departure RepairSearch::departure_of(const Repair& repair, const Judged& failing) const {
  // The trial's own plan, since it may share draws or keep shadows.
  return find_departure(failing.trial->plan, {repair, mutant_}, failing.trial->test_case,
                        *failing.outcome.failure, [&](const Case& other) {
                          const std::optional<Judged> judged = judge(repair, other);
                          return judged && !judged->outcome.discarded_because &&
                                 (!judged->outcome.failure ||
                                  is_further(*judged->outcome.failure, *failing.outcome.failure));
                        });
}

std::optional<Quantities> RepairSearch::results_with(const Repair& repair, Trial& trial) const {
  const Run run = run_subject(with_changes(trial.plan, {repair, mutant_}), trial.test_case,
                              trial.batch, trial.subject_options);
  return run.failure || run.misuse ? std::nullopt : std::optional(trial.reduce(run));
}

bool RepairSearch::fit_factor(const Repair& before, Change& change, Trial& trial) const {
  if (change.factor != 0) return true;
  if (!trial.has_compared() || trial.mismatches().empty()) return false;
  change.factor = factor_at_site(trial, [&](double factor) {
                    change.factor = factor;
                    return results_with(all_of({before}, {change}), trial);
                  }).value_or(0);
  if (change.factor == 0) return false;
  if (constexpr double kNothing = 1e-9; std::abs(change.factor) > kNothing) return true;
  const bool is_of_result = change.kind == Change::Kind::scale_result;
  change.kind = Change::Kind::zero_result;
  return is_of_result;
}

// A factor anywhere in a product mends it.
void RepairSearch::find_equal_sites(Mending& mending, const Judged& failing) const {
  constexpr std::size_t kMostLines = 3;
  Change change = mending.faults.front().front();
  if (mending.faults.size() > 1 ||
      (change.kind != Change::Kind::scale_result && change.kind != Change::Kind::scale_gradient)) {
    return;
  }
  const SeenSite& first = mending.sites.at(change.site);
  std::set lines{std::pair(first.place.file, first.place.line)};
  std::multimap<int, std::uint64_t> by_distance;
  for (const auto& [key, site] : mending.sites) {
    if (site.fitting.contains(change.kind))
      by_distance.emplace(std::abs(site.order - first.order), key);
  }
  for (const auto& [distance, key] : by_distance) {
    const SeenSite& site = mending.sites.at(key);
    if (lines.size() == kMostLines || has_used(kShareForCandidates)) return;
    change.site = key;
    change.op = site.op;
    if (lines.contains({site.place.file, site.place.line}) ||
        !mends_wrong_tensor({change}, {change}, failing) ||
        !gets_further({change}, failing.trial->test_case, *failing.outcome.failure, true)) {
      continue;
    }
    lines.emplace(site.place.file, site.place.line);
    mending.also_at.push_back(key);
  }
}

// One run, against the reference of the code as it was. So no change is taken that makes a subject
// agree with itself on one rank by computing something else.
bool RepairSearch::mends_wrong_tensor(const Repair& all, const Repair& added,
                                      const Judged& failing) const {
  Trial& trial = *failing.trial;
  const auto* mismatch = failing.outcome.failure->as<Mismatch>();
  // One rank lacks that gradient as the others do.
  if (added.front().restores_gradient() && trial.plan.is_own_reference()) return true;
  if (!trial.has_compared()) return true;
  const std::optional<Quantities> got = results_with(all, trial);
  const auto is_right = [&](const Quantity& quantity) {
    const Quantity* expected = trial.reference().quantities().counterpart_of(quantity);
    const bool must_be_right = mismatch != nullptr
                                   ? quantity.key == mismatch->key
                                   : is_value(quantity.key.kind) && quantity.key.step == 0;
    return !must_be_right || expected == nullptr ||
           max_difference(quantity.value->data, expected->value->data) <=
               trial.tolerance().of(*expected);
  };
  return got && std::ranges::all_of(got->all, is_right);
}

bool RepairSearch::gets_further(const Repair& repair, const Case& test_case, const Failure& before,
                                bool must_hold) const {
  const std::optional<Judged> judged = judge(repair, test_case);
  if (!judged || judged->outcome.discarded_because || judged->outcome.inconclusive) return false;
  const std::optional<Failure>& failure = judged->outcome.failure;
  return !failure || is_progress(*failure, before, must_hold);
}

Repair RepairSearch::least_of(const Repair& earlier, Repair added, const Judged& failing,
                              bool must_hold) const {
  for (std::size_t i = 0; added.size() > 1 && i < added.size();) {
    Repair fewer = added;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    if (gets_further(all_of({earlier}, fewer), failing.trial->test_case, *failing.outcome.failure,
                     must_hold)) {
      added = std::move(fewer);
    } else {
      ++i;
    }
  }
  return added;
}

// A factor that was fitted to one case fails on its neighbours.
bool RepairSearch::is_no_accident(const Repair& repair, const Judged& failing) const {
  for (int variant = 0; variant < kVariantsOfACase; ++variant) {
    const Case other = generic_variant(plan_.declared, failing.trial->test_case, variant);
    if (!plan_.declared.contains(other)) continue;
    const std::optional<Judged> judged = judge(repair, other);
    if (!judged) return false;
    const std::optional<Failure>& failure = judged->outcome.failure;
    if (failure && !is_about_the_run(*failure) && !is_further(*failure, *failing.outcome.failure)) {
      return false;
    }
  }
  return true;
}

void RepairSearch::check_on_fresh_cases(Mending& mending) const {
  const Repair repair = all_of(mending.faults);
  int passed = 0;
  for (int index = 0; index < limits_.cases && !has_used(1); ++index) {
    const Case fresh = generate_case(plan_.space, limits_.seed, index);
    const std::optional<Judged> judged = judge(repair, fresh);
    if (!judged) return;
    if (judged->outcome.failure) {
      mending.left = judged->outcome.failure;
      mending.left_on = fresh;
      return;
    }
    if (judged->holds() && !judged->outcome.inconclusive) ++passed;
  }
  if (passed >= kLeastFreshCases) mending.cases = passed;
}

// Looks for the fault that is left.
std::optional<Mending> RepairSearch::go_on(Mending partial) {
  if (!partial.left || partial.faults.size() == kMostFaults || !is_worth_locating(*partial.left) ||
      has_used(kShareForCandidates)) {
    return partial;
  }
  const Repair repair = all_of(partial.faults);
  const std::optional<Judged> failing = judge(repair, partial.left_on);
  if (!failing || !failing->outcome.failure) return partial;
  const std::optional<Mending> more =
      mend_behind(partial, *failing, departure_of(repair, *failing));
  return more && more->cases > 0 ? more : partial;
}

std::optional<Mending> RepairSearch::mend_behind(const Mending& earlier, const Judged& failing,
                                                 const Departure& departure) {
  const Case& test_case = failing.trial->test_case;
  const Failure& failure = *failing.outcome.failure;
  const Repair before = all_of(earlier.faults);
  std::optional<Mending> partial;
  for (Repair& candidate : candidates_for(test_case, failure, departure, factor_to_mend(failing))) {
    if (has_used(kShareForCandidates)) break;
    if (!fit_factor(before, candidate.front(), *failing.trial)) continue;
    const Repair all = all_of({before}, candidate);
    if (!mends_wrong_tensor(all, candidate, failing)) continue;
    const std::optional<Judged> judged = judge(all, test_case);
    if (!judged || judged->outcome.discarded_because || judged->outcome.inconclusive) continue;
    const std::optional<Failure>& left = judged->outcome.failure;
    const bool must_hold = partial || may_only_hide(candidate, failure);
    if ((left && !is_progress(*left, failure, must_hold)) || !is_no_accident(all, failing))
      continue;

    Mending mending{
        .faults = earlier.faults, .left = left, .left_on = test_case, .sites = earlier.sites};
    mending.sites.insert(departure.trace.sites.begin(), departure.trace.sites.end());
    mending.faults.push_back(least_of(before, candidate, failing, !left));
    if (!left) {
      find_equal_sites(mending, failing);
      check_on_fresh_cases(mending);
    }
    if (mending.cases > 0 || !mending.left) return mending;
    // A later candidate may mend it all in one change.
    if (!partial || (!left && partial->left_on == test_case)) partial = std::move(mending);
  }
  return partial ? go_on(std::move(*partial)) : std::nullopt;
}

std::optional<Mending> RepairSearch::mend(const Judged& failing, const Departure& departure) {
  return mend_behind({}, failing, departure);
}

}  // namespace rankcheck
