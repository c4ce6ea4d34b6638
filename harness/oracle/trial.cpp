#include "harness/oracle/trial.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/case/precision.h"
#include "harness/oracle/shadowing.h"
#include "harness/report/words/failures.h"

namespace rankcheck {
namespace {

double error_of(const Quantity& got, const Quantity& expected) {
  return same_shape(got.value, expected.value)
             ? max_difference(got.value->data, expected.value->data)
             : HUGE_VAL;
}

// It is then one that each rank keeps for itself, as cached labels or a shard of a moment are.
bool may_have_own_shape(const Plan& plan, Kind kind) {
  return kind == Kind::optimizer ||
         (kind == Kind::buffer && plan.reference_kind == Plan::Reference::itself);
}

Effort effort_for(const Batch& batch, Effort asked) {
  if (asked != Effort::by_model) return asked;
  return is_costly(batch) ? Effort::hasty : Effort::normal;
}

}  // namespace

Trial::Trial(const Plan& checked, Case tried, Effort spent, const RunOptions& options)
    : plan(checked),
      test_case(std::move(tried)),
      subject_options(options),
      batch(prepare_batch(plan, test_case)),
      effort(effort_for(batch, spent)) {}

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

Run Trial::rerun(std::uint32_t schedule, int random_state) {
  if (early_rerun_ && schedule == other_schedule() && random_state == 0) {
    return *std::exchange(early_rerun_, std::nullopt);
  }
  RunOptions options = subject_options;
  options.random_state = random_state;
  Case rescheduled = test_case;
  rescheduled.schedule = schedule;
  return run_subject(plan, rescheduled, batch, options);
}

void Trial::rerun_early() {
  early_rerun_ = rerun(other_schedule(), 0);
}

Reference& Trial::reference() {
  if (reference_) return *reference_;
  reference_.emplace(plan, test_case, batch, plan.replays_draws() ? &subject() : nullptr,
                     subject_options);
  if (const std::optional<std::string>& misuse = reference_->run().misuse) {
    if (plan.is_own_reference()) throw UsageError(*misuse);
    throw ReferenceError("breaks the contract: " + *misuse);
  }
  return *reference_;
}

const OpSummary& Trial::watched() {
  if (watched_) return *watched_;
  RunOptions options = subject_options;
  options.watch = true;
  watched_ = run_subject(plan, test_case, batch, options).ops;
  if (plan.reference_kind != Plan::Reference::family && plan.has_reference()) {
    watched_->add(reference().rerun({.watch = true}).ops);
  }
  return *watched_;
}

std::optional<std::string> Trial::has_unclaimed_pieces() {
  if (test_case.axes.empty()) return std::nullopt;
  // Wrong numbers are a fault even then: the code has taken the pieces without complaint.
  const auto breaks_on_own_pieces = [&] {
    return !plan.declared.uneven && subject().failure &&
           std::ranges::any_of(subject().ranks, &RankRecord::has_uneven_state);
  };
  const std::string which = unequal_state(plan, test_case, batch);
  if (which.empty() && !breaks_on_own_pieces()) return std::nullopt;
  return fmt::format("has a parameter{} that the mesh splits {}, which needs {}=True",
                     which.empty() ? "" : " (" + which + ")",
                     plan.declared.uneven ? "into empty pieces" : "unequally",
                     plan.declared.uneven ? "empty" : "uneven");
}

std::optional<std::string> Trial::discarded_because() {
  if (std::optional<std::string> reason = has_unclaimed_pieces()) return reason;
  if (!plan.has_reference() && subject().failure) return std::nullopt;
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
    const Quantity* expected = expected_ones.counterpart_of(quantity);
    matched.insert(expected);
    if (expected == nullptr || (may_have_own_shape(plan, quantity.key.kind) &&
                                !same_shape(quantity.value, expected->value))) {
      reject_or_note(quantity);
    } else {
      comparisons_.push_back({expected, &quantity, error_of(quantity, *expected)});
    }
  }
  static const Quantity missing{.value = zeros({0})};
  for (const Quantity& expected : expected_ones.all) {
    const Kind kind = expected.key.kind;
    if (matched.contains(&expected) || (kind != Kind::buffer && kind != Kind::parameter)) continue;
    if (plan.signature().is_layer()) {
      comparisons_.push_back({&expected, &missing, HUGE_VAL});
    } else if (!plan.is_own_reference()) {
      notes.insert(fmt::format("{} is not compared: only the reference has it", expected.key.name));
    }
  }
  note_state_not_compared();
  if (test_case.steps.size() > 1 && !plan.owns_steps() && has_large_model(batch)) {
    notes.insert(
        "its model is large, so its gradients are compared in each step, and its parameters after "
        "the last");
  }
  for (const std::string& name : subject().ranks.front().left_out) {
    notes.insert(
        fmt::format("the term {} is not compared: it is no scalar, and no part of the loss", name));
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
  if (key.kind == Kind::term || key.kind == Kind::optimizer ||
      (key.kind == Kind::gradient && plan.owns_steps())) {
    notes.insert(fmt::format("{} is not compared: the reference has none like it",
                             key.kind == Kind::gradient ? describe(key) : key.name));
  } else {
    uncompared.insert(key.name);
  }
}

void Trial::note_state_not_compared() {
  for (const RankRecord& rank : subject().ranks) {
    notes.insert(rank.notes.begin(), rank.notes.end());
    for (const auto& [name, start] : rank.private_state) {
      if (!has_item(plan.signature().ignored_buffers, name) && !plan.skips(name)) {
        uncompared.insert(name);
      }
    }
  }
}

const std::vector<Comparison>& Trial::mismatches() {
  if (mismatches_) return *mismatches_;
  got();
  const Dtype computing = computing_dtype(test_case);
  restart_tolerance(
      plan.handling.is_shadowed
          ? Dtype::float32
          : std::max(computing, plan.subject.declaration.precision.value_or(computing), is_finer));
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
  const ToleranceProgress start{
      .effort = effort,
      .wants_whole = wants_whole,
      .may_use_autocast = !plan.subject.target.empty() && !plan.handling.is_shadowed};
  ToleranceProgress progress = start;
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
      case ToleranceStep::look_for_narrowing:
        progress.looked_for_narrowing = true;
        if (const std::optional<Dtype> narrower = narrower_than(progress.dtype)) {
          notes.insert(
              is_half(*narrower)
                  ? fmt::format("it runs under autocast, so its rounding is judged at {}",
                                name_of(*narrower))
                  : fmt::format(
                        "it computes in {} in float64 cases, so those are judged at float32",
                        watched().dtypes.contains(Dtype::float32) ? "float32" : "NumPy"));
          restart_tolerance(*narrower);
          progress = start;
        }
        break;
      case ToleranceStep::finish:
      case ToleranceStep::finish_early:
        settled_ = step == ToleranceStep::finish;
        finish_tolerance();
        return;
    }
  }
}

void Trial::finish_tolerance() {
  if (plan.handling.is_shadowed) {
    allow_for_other_constants(*this, *tolerance_);
    return;
  }
  if (test_case.dtype == Dtype::float64) return;
  tolerance_->admit(reference().quantities_of(reference().in_case_dtype()), test_case.world_size());
  if (!watched_ || !watched_->overflows_scaler) return;
  // That is how a scaler finds its scale. It says nothing of what follows the forward pass.
  for (const Quantity& expected : reference().quantities().all) {
    if (expected.key.step > 0 || !is_value(expected.key.kind))
      tolerance_->allow(expected, HUGE_VAL);
  }
}

std::optional<Dtype> Trial::narrower_than(Dtype dtype) {
  const OpSummary& ops = watched();
  Dtype coarsest = ops.dtypes.contains(Dtype::float32) || ops.uses_numpy ? Dtype::float32 : dtype;
  for (const Dtype autocast : ops.autocasts) {
    if (ops.dtypes.contains(autocast)) coarsest = std::max(coarsest, autocast, is_finer);
  }
  return is_finer(dtype, coarsest) ? std::optional(coarsest) : std::nullopt;
}

std::optional<int> Trial::first_inconclusive_step() {
  if (!mismatches().empty()) return std::nullopt;
  const auto vacuous = std::ranges::find_if(comparisons_, [&](const Comparison& each) {
    return tolerance_->is_vacuous(*each.expected, effort == Effort::full ? HUGE_VAL : each.error);
  });
  return vacuous == comparisons_.end() ? std::nullopt : std::optional(vacuous->expected->key.step);
}

std::optional<std::string> Trial::unmeasured_because() {
  if (!tolerance().obstacle()) return std::nullopt;
  Dtype dtype = tolerance_->dtype();
  if (dtype == Dtype::float64) dtype = narrower_than(dtype).value_or(dtype);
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

std::shared_ptr<Trial> make_trial(Plan plan, Case test_case, Effort effort,
                                  const RunOptions& options) {
  struct Owner {
    Plan plan;
    std::optional<Trial> trial;
  };
  const auto owner = std::make_shared<Owner>(std::move(plan));
  return {owner, &owner->trial.emplace(owner->plan, std::move(test_case), effort, options)};
}

}  // namespace rankcheck
