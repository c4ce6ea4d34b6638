#include "harness/oracle/trial.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/case/precision.h"
#include "harness/report/words/failures.h"

namespace rankcheck {
namespace {

double error_of(const Quantity& got, const Quantity& expected) {
  return same_shape(got.value, expected.value) ? max_difference(got.value.data, expected.value.data)
                                               : HUGE_VAL;
}

}  // namespace

Trial::Trial(const Plan& checked, Case tried, Effort spent, const RunOptions& options)
    : plan(checked),
      test_case(std::move(tried)),
      effort(spent),
      subject_options(options),
      batch(prepare_batch(plan, test_case)) {}

const Run& Trial::subject() {
  if (!subject_) run_subject_under(subject_options.instrument);
  return *subject_;
}

void Trial::run_subject_under(Instrument* instrument) {
  RunOptions options = subject_options;
  options.instrument = instrument;
  subject_ = run_subject(plan, test_case, batch, options);
  if (subject_->misuse) throw UsageError(*subject_->misuse);
  call_warnings = subject_->warnings;
}

Reference& Trial::reference() {
  if (reference_) return *reference_;
  reference_.emplace(plan, test_case, batch, plan.replays_draws() ? &subject() : nullptr,
                     subject_options);
  if (const std::optional<std::string>& misuse = reference_->run().misuse) {
    if (plan.reference_kind == Plan::Reference::itself) throw UsageError(*misuse);
    throw ReferenceError("breaks the contract: " + *misuse);
  }
  return *reference_;
}

std::optional<std::string> Trial::discarded_because() {
  if (reference().undefined_because()) return reference().undefined_because();
  const std::optional<Failure>& failure = subject().failure;
  // Once the device is lost, the reference would fail too, whatever it is.
  if (!failure || !failure->is_exception() || failure->loses_device()) return std::nullopt;
  const std::optional<Failure>& on_one_device = reference().in_case_dtype().failure;
  if (!on_one_device) return std::nullopt;
  const std::string dtype = name_of(computing_dtype(test_case));
  warnings.insert(fmt::format(
      "{} raises {} in {} too, so such cases say nothing about distribution; if it is not meant "
      "for that dtype, leave it out of dtypes",
      plan.reference_kind == Plan::Reference::itself ? "a single rank" : "the reference",
      on_one_device->is<Raised>() ? on_one_device->as<Raised>()->type : "", dtype));
  return fmt::format("cannot run in {}: {}", dtype, describe(*on_one_device));
}

Quantities Trial::reduce(const Run& subject_run) {
  return reduce_subject(plan, test_case, batch, subject_run, reference().quantities());
}

const Quantities& Trial::got() {
  if (!got_) {
    got_ = reduce(subject());
    pair_up();
  }
  return *got_;
}

const std::vector<Comparison>& Trial::comparisons() {
  got();
  return comparisons_;
}

void Trial::pair_up() {
  const Quantities& expected_ones = reference().quantities();
  std::set<const Quantity*> matched;
  for (const Quantity& quantity : got_->all) {
    const Quantity* expected = expected_ones.find(quantity.key);
    matched.insert(expected);
    // Its own buffer of another shape is one that it keeps for each rank, as cached labels are.
    if (expected == nullptr ||
        (plan.reference_kind == Plan::Reference::itself && quantity.key.kind == Kind::buffer &&
         !same_shape(quantity.value, expected->value))) {
      reject_or_note(quantity);
    } else {
      comparisons_.push_back({expected, &quantity, error_of(quantity, *expected)});
    }
  }
  static const Quantity missing{.value = {.shape = {0}}};
  for (const Quantity& expected : expected_ones.all) {
    const Kind kind = expected.key.kind;
    if (matched.contains(&expected) || (kind != Kind::buffer && kind != Kind::parameter)) continue;
    if (plan.signature().is_layer()) {
      comparisons_.push_back({&expected, &missing, HUGE_VAL});
    } else if (plan.reference_kind != Plan::Reference::itself) {
      notes.insert(fmt::format("{} is not compared: only the reference has it", expected.key.name));
    }
  }
  note_state_not_compared();
  const std::map<std::string, double>& terms = subject().ranks.front().steps.front().terms;
  if (terms.size() > 1 && terms.contains(kLoss)) {
    warnings.insert(
        "it returns a term named loss beside others, and all terms are added up; if that one is "
        "the total, return it alone");
  }
}

void Trial::reject_or_note(const Quantity& unmatched) {
  const QuantityKey& key = unmatched.key;
  const Signature& signature = plan.signature();
  const bool of_family = plan.reference_kind == Plan::Reference::family;
  if (of_family && key.kind == Kind::term) return;
  if (of_family && (key.kind == Kind::mask || key.kind == Kind::statistic)) {
    std::vector<std::string> known = signature.exposed_masks;
    std::ranges::copy(signature.exposed_statistics, std::back_inserter(known));
    if (has_item(known, key.name)) return;
    throw UsageError(fmt::format("it exposes '{}', but its family compares only [{}]", key.name,
                                 fmt::join(known, ", ")));
  }
  notes.insert(fmt::format("{} is not compared: the reference has none like it", key.name));
}

void Trial::note_state_not_compared() {
  for (const RankRecord& rank : subject().ranks) {
    for (const std::string& name : rank.private_state) {
      if (has_item(plan.signature().ignored_buffers, name)) continue;
      notes.insert(fmt::format("{} is not compared: the reference has none like it", name));
    }
  }
}

const std::vector<Comparison>& Trial::mismatches() {
  if (mismatches_) return *mismatches_;
  got();
  restart_tolerance(computing_dtype(test_case));
  widen_tolerance(effort == Effort::full);
  mismatches_.emplace();
  std::ranges::copy_if(comparisons_, std::back_inserter(*mismatches_), [&](const Comparison& each) {
    return each.error > tolerance_->of(*each.expected);
  });
  return *mismatches_;
}

const Tolerance& Trial::tolerance() {
  mismatches();
  return *tolerance_;
}

void Trial::settle() {
  mismatches();
  if (!settled_) widen_tolerance(true);
}

void Trial::restart_tolerance(Dtype dtype) {
  tolerance_.emplace(reference(), dtype, test_case.seed,
                     plan.signature().output == Signature::Output::all_rows);
}

Standing Trial::standing() const {
  Standing worst = Standing::within;
  for (const Comparison& each : comparisons_) {
    const double allowed = tolerance_->of(*each.expected);
    if (each.error > gross_multiple(tolerance_->dtype()) * allowed) return Standing::gross;
    if (each.error > allowed) worst = Standing::beyond;
  }
  return worst;
}

void Trial::widen_tolerance(bool wants_whole) {
  ToleranceProgress progress{.effort = effort, .wants_whole = wants_whole};
  while (true) {
    progress.standing = standing();
    progress.dtype = tolerance_->dtype();
    switch (const ToleranceStep step = next_step(progress)) {
      case ToleranceStep::stop:
        return;
      case ToleranceStep::make_noisy_run:
        ++progress.noisy_runs;
        progress.has_more_runs = tolerance_->refine();
        break;
      case ToleranceStep::look_for_float32:
        progress.looked_for_float32 = true;
        if (!computes_in_float32()) break;
        notes.insert("it computes in float32 in float64 cases, so those are judged at float32");
        restart_tolerance(Dtype::float32);
        progress = {.effort = effort, .wants_whole = wants_whole};
        break;
      case ToleranceStep::finish:
      case ToleranceStep::finish_early:
        settled_ = step == ToleranceStep::finish;
        if (test_case.dtype == Dtype::float64) return;
        tolerance_->admit(reference().quantities_of(reference().in_case_dtype()),
                          test_case.world_size());
        return;
    }
  }
}

bool Trial::computes_in_float32() {
  RunOptions watched = subject_options;
  watched.watch = true;
  if (run_subject(plan, test_case, batch, watched).ops.dtypes.contains(Dtype::float32)) return true;
  return plan.reference_kind != Plan::Reference::family &&
         reference().rerun({.watch = true}).ops.dtypes.contains(Dtype::float32);
}

bool Trial::is_inconclusive() {
  return mismatches().empty() && std::ranges::any_of(comparisons_, [&](const Comparison& each) {
           return tolerance_->is_vacuous(*each.expected);
         });
}

std::optional<std::string> Trial::unmeasured_because() {
  if (!tolerance().obstacle()) return std::nullopt;
  Dtype dtype = tolerance_->dtype();
  if (dtype == Dtype::float64 && computes_in_float32()) dtype = Dtype::float32;
  const Tolerance least(reference(), dtype, test_case.seed, false);
  if (std::ranges::none_of(comparisons_, [&](const Comparison& each) {
        return each.error > gross_multiple(dtype) * least.of(*each.expected);
      })) {
    return std::nullopt;
  }
  while (tolerance_->obstacle() && tolerance_->refine()) {
  }
  const std::optional<Failure>& obstacle = tolerance_->obstacle();
  return obstacle ? std::optional(what_reference_does(*obstacle)) : std::nullopt;
}

}  // namespace rankcheck
