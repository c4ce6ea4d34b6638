#include "harness/oracle/outcome.h"

#include <fmt/format.h>

#include <array>

#include "harness/case/edit.h"
#include "harness/oracle/property.h"
#include "harness/base/text.h"

namespace rankcheck {
namespace {

void judge_properties(Trial& trial, const Question& question, Outcome& outcome) {
  for (const Property& property : registered_properties()) {
    if (!property.about_the_run) {
      if (question.run_only || trial.subject().failure) return;
      if (!question.properties.contains(property.name)) continue;
    }
    if (outcome.failure && outcome.failure->step == 0) return;
    Judgement judgement = property.judge(trial, question.thorough);
    if (judgement.applies) outcome.judged.push_back(property.name);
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
    return has_item(std::array{Recipe::listed, Recipe::one_hot, Recipe::basis}, input.second.recipe);
  });
  if (!has_exact_zeros || trial.mismatches().empty() || !trial.tolerance().has_kinks())
    return false;
  Case generic = trial.test_case;
  set_gaussian_values(generic);
  Trial without_ties(trial.plan, generic, trial.effort, trial.subject_options);
  return !evaluate(without_ties, question).failure;
}

void require_deterministic_reference(Trial& trial) {
  if (trial.plan.reference_kind == Plan::Reference::family) return;
  if (const auto tensor = trial.reference().find_nondeterminism()) {
    throw ReferenceError(fmt::format(
        "is not deterministic: two runs on one case differ in {}. Turn dropout and sampling off, "
        "or make the random numbers an input, as with rows(\"d\", grad=False). Build a model in a "
        "class or with module(), and not in each call",
        *tensor));
  }
}

}  // namespace

Outcome evaluate(Trial& trial, const Question& question) {
  Outcome outcome;
  // A run that goes wrong is a finding only where the reference is defined.
  if (!question.run_only) outcome.discarded_because = trial.discarded_because();
  if (!outcome.discarded_because) {
    judge_properties(trial, question, outcome);
    outcome.communicated = trial.subject().calls > 0;
  }
  if (trial.has_compared()) {
    const bool tie = outcome.failure && is_mere_tie(trial, question);
    if (tie) outcome.failure.reset();
    outcome.inconclusive = tie || (!outcome.failure && trial.is_inconclusive());
    if (outcome.inconclusive) outcome.unmeasured_because = trial.unmeasured_because();
    outcome.tensors = trial.got().skipped;
    for (const Quantity& quantity : trial.got().all) outcome.tensors.insert(quantity.key.name);
    if (trial.effort != Effort::hasty &&
        (question.thorough || outcome.failure || outcome.inconclusive)) {
      require_deterministic_reference(trial);
    }
  }
  outcome.warnings = trial.warnings;
  outcome.notes = trial.notes;
  return outcome;
}

}  // namespace rankcheck
