#include "harness/oracle/judging.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/base/text.h"
#include "harness/case/precision.h"
#include "harness/oracle/model_parallel.h"
#include "harness/oracle/randomness.h"
#include "harness/oracle/shadowing.h"
#include "harness/oracle/whole_steps.h"
#include "harness/report/words/failures.h"

namespace rankcheck {
namespace {

Judged evaluated(TrialPtr trial, const Question& question) {
  Outcome outcome = evaluate(*trial, question);
  return {.outcome = std::move(outcome), .trial = std::move(trial)};
}

Question without(Question question, std::initializer_list<const char*> properties) {
  for (const char* name : properties) question.properties.erase(name);
  return question;
}

// Such a parameter takes no step in the subject, so the reference's must not either.
TrialPtr with_unmatched_parameters_frozen(TrialPtr trial) {
  if (trial->batch.parameters.empty() || trial->test_case.steps.size() == 1 ||
      trial->plan.owns_steps() || trial->subject().failure || trial->plan.signature().is_layer()) {
    return trial;
  }
  const RankRecord& own = trial->subject().ranks.front();
  std::set<std::string> names;
  for (const auto& [name, start] : trial->batch.parameters) {
    if (own.private_state.contains(name) || !own.steps.back().parameters.contains(name)) {
      names.insert(name);
    }
  }
  if (names.empty()) return trial;
  return variant_of(*trial, [&](Plan& plan) { plan.handling.frozen.merge(names); });
}

// It comes with the names of the autograd classes that were replaced.
std::pair<TrialPtr, std::set<std::string>> written_out_from(Trial& trial) {
  TrialPtr written_out = variant_of(trial, [](Plan& plan) {
    drop_reference(plan);
    plan.handling.has_surrogates = true;
  });
  if (is_half(trial.tolerance().dtype())) written_out = shadow_of(*written_out);
  std::set<std::string> replaced;
  for (const RankRecord& rank : written_out->subject().ranks) {
    replaced.insert(rank.surrogates.begin(), rank.surrogates.end());
  }
  return {written_out, replaced};
}

// Behind a class that rounds, the loss is flat, and so agrees with a gradient that has been lost.
void judge_behind_flat_classes(Judged& judged, const Question& question) {
  Trial& trial = *judged.trial;
  if (!question.thorough || !judged.holds() || !has_item(judged.outcome.judged, "descent") ||
      trial.plan.reference_kind == Plan::Reference::family || trial.plan.runtime() == nullptr) {
    return;
  }
  const auto is_zero = [](const Quantity& each) {
    return each.key.kind == Kind::gradient && each.size == 0;
  };
  if (trial.plan.subject.declaration.stops.empty() &&
      std::ranges::none_of(trial.got().all, is_zero)) {
    return;
  }
  const auto [written_out, replaced] = written_out_from(trial);
  if (written_out->subject().failure || replaced.empty()) return;
  Question slopes = question;
  slopes.properties = {"descent"};
  if (Judged own = evaluated(written_out, slopes); own.fails_in_numbers())
    judged.add(std::move(own));
}

// A gradient that is altered on purpose need be neither the reference's nor the slope of the loss.
// It must still be the slope of the ranks' own loss, once those alterations are written out.
Judged behind_intended_changes(Judged judged, const Question& question) {
  const Trial& trial = *judged.trial;
  const bool declares = !trial.plan.subject.declaration.stops.empty();
  const std::string property = judged.outcome.failure ? judged.outcome.failure->property : "";
  const bool may_be_intended = property == "descent" ? declares || trial.plan.runtime() != nullptr
                                                     : declares && property == "gradient";
  if (!may_be_intended) {
    judge_behind_flat_classes(judged, question);
    return judged;
  }
  const auto [written_out, replaced] = written_out_from(*judged.trial);
  if (written_out->subject().failure || (replaced.empty() && !declares)) return judged;
  Question slopes = question;
  slopes.properties = {"descent"};
  Judged own = evaluated(written_out, slopes);
  if (own.outcome.discarded_because) return judged;
  for (const std::string& name : replaced) {
    own.outcome.notes.insert(fmt::format("the backward of {} is taken to be intended", name));
  }
  if (own.outcome.failure) return own;
  Judged rest = property == "descent"
                    ? evaluated(judged.trial, without(question, {"descent"}))
                    : evaluated(variant_of(trial, [](Plan& plan) { plan.handling.frozen = {"*"}; }),
                                without(question, {"gradient", "descent", "mask"}));
  if (property != "descent") {
    rest.outcome.notes.insert(
        "its stops make its gradient another than the reference's, so that is held to the slope of "
        "its own loss");
  }
  rest.add(std::move(own));
  return rest;
}

Judged judge_trial(TrialPtr trial, const Question& question) {
  return behind_intended_changes(evaluated(std::move(trial), question), question);
}

void judge_shadow(Judged& judged, const Question& question) {
  Trial& trial = *judged.trial;
  if (!trial.has_compared() || !is_half(trial.tolerance().dtype()) || question.properties.empty()) {
    return;
  }
  const bool for_logic = needs_shadow_for_logic(trial);
  const bool is_wanted = judged.outcome.failure
                             ? for_logic
                             : judged.outcome.inconclusive || (for_logic && question.thorough) ||
                                   may_hide_other_path(trial, question.thorough);
  if (!is_wanted) return;
  Question asked = without(question, {"determinism", "replicas"});
  if (!for_logic) asked.properties.erase("descent");
  Judged shadow = judge_trial(shadow_of(trial), asked);
  if (!shadow.holds() && !shadow.fails_in_numbers()) {
    // That may be no more than code which cannot be shadowed, such as a check of a dtype in C++.
    const std::string obstacle = fmt::format(
        "with a float64 twin beside each tensor, which 16-bit rounding calls for, it {}",
        shadow.outcome.failure ? what_reference_does(*shadow.outcome.failure)
                               : *shadow.outcome.discarded_because);
    if (asked.properties.contains("descent")) judged.outcome.unjudged["descent"] = obstacle;
    // What made the shadow worth running has not been ruled out.
    judged.outcome.inconclusive |= !judged.outcome.failure && may_hide_other_path(trial, false);
    judged.outcome.notes.insert("some 16-bit cases had their own wide tolerance alone: " +
                                obstacle);
    return;
  }
  // Its experiments see a fault more sharply.
  if (shadow.outcome.failure) judged.outcome.failure.reset();
  judged.outcome.inconclusive &= shadow.outcome.inconclusive;
  // A narrow path with constants of its own takes another course with every step.
  if (judged.outcome.inconclusive && shadow.trial->first_inconclusive_step() > 0) {
    judged.outcome.inconclusive = false;
    judged.outcome.notes.insert(
        "in some 16-bit cases only the earlier steps count, since rounding could hide a fault in "
        "the later ones");
  }
  judged.add(std::move(shadow));
}

bool has_parameter_among(Trial& trial, const std::set<std::string>& names) {
  const SharedArrays& own = trial.subject().ranks.front().steps.back().parameters;
  return std::ranges::any_of(names, [&](const std::string& name) { return own.contains(name); });
}

// What the reference lacks is held to the subject on one rank. What that lacks too, such as a
// parameter whose size depends on W, still has its slope and its replicas.
void judge_own_state(Judged& judged, const Question& question) {
  const TrialPtr trial = judged.trial;
  if (!judged.holds() || trial->uncompared.empty()) return;
  const auto note = [&](std::string_view how) {
    for (const std::string& name : trial->uncompared) {
      judged.outcome.notes.insert(fmt::format("{} {}", name, how));
    }
  };
  const auto judge_against = [&](Plan::Reference kind) {
    return judge_repeatable(variant_of(*trial,
                                       [&](Plan& plan) {
                                         plan.set_reference(kind);
                                         plan.handling.frozen.clear();
                                       }),
                            question);
  };
  if (!trial->plan.is_own_reference() && trial->test_case.groups() == 1) {
    Judged alone = judge_against(Plan::Reference::itself);
    // Its loss is the reference's, so it is meant to differ on one rank.
    const std::optional<Failure>& failure = alone.outcome.failure;
    const bool differs_by_design = failure && failure->property == "value" && failure->step == 0;
    if (!alone.outcome.discarded_because && !differs_by_design) {
      if (alone.trial->uncompared.empty()) note("is held to the subject on one rank");
      judged.add(std::move(alone));
      return;
    }
  }
  note(
      "is not compared with the reference, which has none like it. Copies that start equal must "
      "stay so");
  if (trial->plan.has_reference() && has_parameter_among(*trial, trial->uncompared)) {
    judged.add(judge_against(Plan::Reference::none));
  }
}

// The ranks' models are the most that is ever in memory at once.
void run_ranks_first(Trial& trial, const Question& question) {
  const Run& run = trial.subject();
  if (!run.failure && !run.ops.draws && question.thorough && trial.test_case.world_size() > 1 &&
      question.properties.contains("determinism")) {
    trial.rerun_early();
  }
}

}  // namespace

void Judged::add(Judged more) {
  outcome.warnings.merge(more.outcome.warnings);
  if (more.outcome.discarded_because) return;
  outcome.notes.merge(more.outcome.notes);
  outcome.tensors.merge(more.outcome.tensors);
  outcome.unjudged.merge(more.outcome.unjudged);
  for (std::string& name : more.outcome.judged) {
    if (!has_item(outcome.judged, name)) outcome.judged.push_back(std::move(name));
  }
  if (outcome.failure || !more.outcome.failure) return;
  outcome.failure = std::move(more.outcome.failure);
  outcome.wrong_tensors = std::move(more.outcome.wrong_tensors);
  outcome.inconclusive = false;
  trial = std::move(more.trial);
}

void drop_reference(Plan& plan) {
  plan.set_reference(Plan::Reference::none);
}

std::shared_ptr<Trial> variant_of(const Trial& trial, const std::function<void(Plan&)>& change) {
  Plan plan = trial.plan;
  change(plan);
  return make_trial(std::move(plan), trial.test_case, trial.effort, trial.subject_options);
}

Judged judge_repeatable(std::shared_ptr<Trial> trial, const Question& question) {
  Judged judged = judge_trial(with_unmatched_parameters_frozen(std::move(trial)), question);
  judge_shadow(judged, question);
  if (judged.trial->plan.handling.has_raw_gradients) return judged;
  judge_own_state(judged, question);
  judge_raw_gradients(judged, question);
  look_for_own_steps(judged);
  return judged;
}

Judged judge_case(Trial& trial, const Question& question) {
  TrialPtr given(TrialPtr(), &trial);
  if (question.run_only || question.properties.empty() || trial.has_unclaimed_pieces()) {
    return evaluated(given, question);
  }
  // A gradient that is not judged must show in what follows from it.
  if (trial.plan.owns_steps() && !question.properties.contains("gradient")) {
    given = variant_of(trial, [](Plan& plan) { plan.handling.keeps_gradients = true; });
  }
  if (has_large_model(given->batch)) run_ranks_first(*given, question);
  if (is_seen_to_draw(*given)) return judge_with_draws(given, question);
  Judged judged = judge_repeatable(given, question);
  if (has_hidden_draws(*given, judged, question)) return judge_with_draws(given, question);
  if (looks_model_parallel(*given)) judged.outcome.notes.emplace(kDeclareAMesh);
  return judged;
}

}  // namespace rankcheck
