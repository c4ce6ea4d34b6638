#include "harness/oracle/outcome.h"

#include <array>

#include "harness/base/text.h"
#include "harness/case/edit.h"
#include "harness/oracle/property.h"

namespace rankcheck {
namespace {

void count(const Property& property, const Judgement& judgement, const Plan& plan,
           Outcome& outcome) {
  // Without a reference, a comparison shows only that the dtype makes no difference.
  const bool is_vacuous = property.needs_reference && !plan.has_reference();
  if (judgement.applies && (!is_vacuous || judgement.failure)) {
    outcome.judged.push_back(property.name);
  }
  if (judgement.obstacle) outcome.unjudged[property.name] = *judgement.obstacle;
}

void judge_properties(Trial& trial, const Question& question, Outcome& outcome) {
  for (const Property& property : registered_properties()) {
    if (!is_about_the_run(property.name)) {
      if (question.run_only || trial.subject().failure) return;
      if (!question.properties.contains(property.name) || trial.plan.skips(property.name)) continue;
    }
    if (outcome.failure && outcome.failure->step == 0) return;
    Judgement judgement = property.judge(trial, question.thorough);
    count(property, judgement, trial.plan, outcome);
    // A wrong loss leads the parameters elsewhere, so later steps then say nothing.
    if (judgement.failure && judgement.failure->step > 0 && trial.plan.has_known_wrong_value) {
      continue;
    }
    if (judgement.failure &&
        (!outcome.failure || judgement.failure->step < outcome.failure->step)) {
      judgement.failure->property = property.name;
      outcome.failure = std::move(judgement.failure);
    }
  }
}

// Noise leaves exact zeros alone, so it cannot show that a top-k or a hinge sits on a tie among
// them, where several results are right. Such a failure must recur on values without ties.
bool is_mere_tie(Trial& trial, const Question& question) {
  const bool has_exact_zeros = std::ranges::any_of(trial.test_case.inputs, [](const auto& input) {
    return has_item(std::array{Recipe::listed, Recipe::one_hot, Recipe::basis},
                    input.second.recipe);
  });
  if (!has_exact_zeros || trial.mismatches().empty() || !trial.tolerance().has_kinks())
    return false;
  Case generic = trial.test_case;
  set_gaussian_values(generic);
  Trial without_ties(trial.plan, generic, trial.effort, trial.subject_options);
  return !evaluate(without_ties, question).failure;
}

// Where the field reads a case in several ways, a subject may follow any of them.
std::optional<Outcome> under_other_reading(Trial& trial, const Question& question) {
  const auto& readings = trial.plan.signature().readings;
  RunOptions options = trial.subject_options;
  if (!readings || question.run_only || ++options.reading >= readings(trial.test_case)) return {};
  Trial other(trial.plan, trial.test_case, trial.effort, options);
  Outcome outcome = evaluate(other, question);
  // A reading that has no answer here excuses a subject that raises, but not wrong numbers.
  const bool raises = trial.subject().failure && trial.subject().failure->is_exception();
  if (outcome.failure || (outcome.discarded_because && !raises)) return {};
  return outcome;
}

std::set<std::string> wrong_like(const Failure& failure, Trial& trial) {
  const auto* mismatch = failure.as<Mismatch>();
  if (mismatch == nullptr) return {};
  std::set<std::string> names;
  for (const Comparison& each : trial.mismatches()) {
    const QuantityKey& key = each.expected->key;
    const Kind kind = mismatch->key.kind;
    if (key.step == failure.step && (key.kind == kind || (is_value(key.kind) && is_value(kind)))) {
      names.insert(key.name);
    }
  }
  return names;
}

}  // namespace

Plan behind_known_faults(Plan plan, const std::set<std::string>& known_wrong) {
  std::vector<std::string>& skip = plan.subject.declaration.skip;
  skip.insert(skip.end(), known_wrong.begin(), known_wrong.end());
  plan.real_world = nullptr;
  plan.has_known_wrong_value = known_wrong.contains(kLoss) || known_wrong.contains(kOutput);
  // These are held to the reference, and whatever makes the loss wrong may make them so.
  if (plan.has_known_wrong_value) skip.insert(skip.end(), {"mask", "state"});
  return plan;
}

Outcome evaluate(Trial& trial, const Question& question) {
  Outcome outcome{.has_large_model = has_large_model(trial.batch),
                  .is_costly = is_costly(trial.batch)};
  // A run that goes wrong is a finding only where the reference is defined.
  outcome.discarded_because =
      question.run_only ? trial.has_unclaimed_pieces() : trial.discarded_because();
  if (!outcome.discarded_because) {
    judge_properties(trial, question, outcome);
    outcome.communicated = trial.subject().calls > 0;
  }
  if (outcome.failure) {
    if (std::optional<Outcome> other = under_other_reading(trial, question)) return *other;
    outcome.wrong_tensors = wrong_like(*outcome.failure, trial);
  }
  if (trial.has_compared()) {
    const bool tie = outcome.failure && is_mere_tie(trial, question);
    if (tie) outcome.failure.reset();
    outcome.inconclusive = tie || (!outcome.failure && trial.is_inconclusive());
    if (outcome.inconclusive) outcome.unmeasured_because = trial.unmeasured_because();
    outcome.tensors = trial.got().skipped;
    for (const Quantity& quantity : trial.got().all) outcome.tensors.insert(quantity.key.name);
  }
  outcome.warnings = trial.warnings;
  outcome.call_warnings = trial.call_warnings;
  outcome.notes = trial.notes;
  return outcome;
}

}  // namespace rankcheck
