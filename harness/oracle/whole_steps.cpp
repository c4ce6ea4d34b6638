#include "harness/oracle/whole_steps.h"

#include "harness/case/edit.h"
#include "harness/case/shape.h"

namespace rankcheck {

void look_for_own_steps(const Judged& judged) {
  const Trial& trial = *judged.trial;
  const Plan& plan = trial.plan;
  if (!judged.fails_in_numbers() || trial.effort == Effort::hasty || plan.owns_steps() ||
      !plan.signature().backward || !plan.subject.factory.stateful) {
    return;
  }
  Case longest = trial.test_case;
  longest.steps.resize(plan.declared.max_steps, longest.steps.back());
  run_subject(plan, longest, prepare_batch(plan, longest));
}

void judge_raw_gradients(Judged& judged, const Question& question) {
  const Trial& trial = *judged.trial;
  if (!trial.plan.owns_steps() || !judged.holds() || !question.thorough ||
      !question.properties.contains("descent")) {
    return;
  }
  Plan plan = trial.plan;
  plan.handling.has_raw_gradients = true;
  plan.real_world = nullptr;
  if (plan.has_reference()) plan.set_reference(Plan::Reference::itself);
  Case first_step = trial.test_case.axes.empty() ? trial.test_case : on_one_rank(trial.test_case);
  first_step.steps.resize(1);
  const TrialPtr raw =
      make_trial(std::move(plan), std::move(first_step), trial.effort, trial.subject_options);
  const auto give_up = [&](const std::string& obstacle) {
    judged.outcome.unjudged["descent"] = obstacle;
  };
  if (raw->subject().failure) {
    give_up(
        "it does not run without its parallelize, and a sharded parameter has no slope of its own");
  } else if (raw->subject().ranks.front().has_backward_after_step) {
    give_up("it makes a backward pass after a step of an optimizer, within one call");
  } else {
    Question slopes = question;
    slopes.properties = {"descent"};
    judged.add(judge_repeatable(raw, slopes));
  }
}

}  // namespace rankcheck
