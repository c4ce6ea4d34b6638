#include "harness/oracle/randomness.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/oracle/exhibit.h"
#include "harness/report/words/failures.h"

namespace rankcheck {
namespace {

TrialPtr drawing(const Trial& trial, Drawing how) {
  return variant_of(trial, [&](Plan& plan) { plan.handling.drawing = how; });
}

bool is_worth_a_second_run(Trial& trial, const Outcome& outcome, const Question& question) {
  return trial.has_compared() && trial.plan.reference_kind != Plan::Reference::family &&
         trial.effort != Effort::hasty &&
         (question.thorough || outcome.failure || outcome.inconclusive);
}

[[noreturn]] void reject_reference(const std::string& tensor) {
  throw ReferenceError(fmt::format(
      "is not deterministic: two runs on one case, from one random state, differ in {}. Draw from "
      "the global generators of PyTorch, NumPy or Python, or from one with a fixed seed",
      tensor));
}

void require_repeatable(const Judged& judged, const Question& question) {
  if (!is_worth_a_second_run(*judged.trial, judged.outcome, question)) return;
  if (const auto tensor = judged.trial->reference().find_nondeterminism(0))
    reject_reference(*tensor);
}

// Then the ranks' own draws must not matter either, as they do if a shuffle is not broadcast.
bool reference_ignores_draws(Trial& shared, const Question& question) {
  // One row of four or more is picked every time by a chance of under 10^-9.
  constexpr int kLeastShuffled = 4;
  constexpr int kRepeats = 16;
  if (shared.batch.has_unshared_draws) return false;
  bool draws = false;
  for (const Batch::StepInputs& step : shared.batch.steps) {
    for (const DrawShape& draw : step.draws) {
      if (!draw.is_permutation || draw.shape.front() < kLeastShuffled) return false;
      draws = true;
    }
  }
  if (draws && (!question.thorough || shared.reference().undefined_because())) return false;
  for (int state = 1; draws && state <= kRepeats; ++state) {
    if (shared.reference().find_nondeterminism(state)) return false;
  }
  return true;
}

bool shares_all_draws(Trial& shared) {
  return !shared.batch.has_unshared_draws && shared.test_case.groups() == 1 &&
         std::ranges::none_of(shared.subject().ranks, &RankRecord::has_unshared_draws);
}

class Sample {
 public:
  void add(double value) {
    ++count_;
    const double before = std::exchange(mean_, mean_ + ((value - mean_) / count_));
    squares_ += (value - before) * (value - mean_);
  }
  [[nodiscard]] double mean() const { return mean_; }
  [[nodiscard]] double count() const { return count_; }
  [[nodiscard]] double error_of_mean() const { return std::sqrt(squares_ / count_ / (count_ - 1)); }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

constexpr int kMostDraws = 48;

// Whether the wrong tensor is wrong in the mean over draws too, along the way that it was wrong.
// Empty if that cannot be measured.
std::optional<bool> differs_in_the_mean(const Judged& constant) {
  // Eight standard errors are far beyond chance, even for a skewed tensor and a million cases.
  constexpr int kDrawsBetweenLooks = 16;
  constexpr double kStandardErrors = 8;
  Trial& trial = *constant.trial;
  const Comparison* mismatch = mismatch_behind(constant.outcome.failure.value(), trial);
  if (mismatch == nullptr || !std::isfinite(mismatch->error)) return std::nullopt;
  Array direction = mismatch->got->value;
  add_scaled(direction, mismatch->expected->value, -1);
  double rounding = 0;
  for (const double element : direction.data) {
    rounding += std::abs(element) * trial.tolerance().of(*mismatch->expected);
  }
  const TrialPtr free = variant_of(trial, [](Plan& plan) {
    plan.handling.drawing = Drawing::undropped;
    plan.real_world = nullptr;
  });
  if (free->reference().undefined_because()) return std::nullopt;
  const auto add_to = [&](Sample& sample, const Quantities& all, const Quantity& like) {
    const Quantity* found = all.counterpart_of(like);
    if (found != nullptr && same_shape(found->value, direction) && all_finite(found->value)) {
      sample.add(dot(found->value, direction));
    }
  };
  Sample got;
  Sample expected;
  RunOptions options = trial.subject_options;
  for (options.random_state = 1; options.random_state <= kMostDraws; ++options.random_state) {
    const Run run = run_subject(free->plan, free->test_case, free->batch, options);
    if (!run.failure) add_to(got, free->reduce(run), *mismatch->got);
    const Run alone = free->reference().rerun({.random_state = options.random_state});
    add_to(expected, free->reference().quantities_of(alone), *mismatch->expected);
    const double chance = std::hypot(got.error_of_mean(), expected.error_of_mean());
    if (options.random_state % kDrawsBetweenLooks == 0 &&
        std::abs(got.mean() - expected.mean()) > (kStandardErrors * chance) + rounding) {
      return true;
    }
  }
  if (2 * std::min(got.count(), expected.count()) < kMostDraws) return std::nullopt;
  return false;
}

// For draws that cannot be shared, such as indices of a rank's own rows. Empty if the case cannot
// be compared.
std::optional<Judged> compare_with_constant_draws(const Trial& as_written, const Question& question,
                                                  Outcome& remarks) {
  Judged constant = judge_repeatable(drawing(as_written, Drawing::constant), question);
  if (!constant.holds() && !constant.fails_in_numbers()) {
    // Its results may not depend on the draws at all.
    Judged own = judge_repeatable(drawing(as_written, Drawing::undropped), question);
    if (own.holds()) return own;
    remarks.unjudged["value"] =
        "its random numbers can be neither shared with the reference nor held constant";
    return std::nullopt;
  }
  require_repeatable(constant, question);
  const std::optional<Failure>& failure = constant.outcome.failure;
  // Right values show that both sides have drawn alike.
  if (!failure || (failure->property != "value" && failure->property != "state")) return constant;
  if (!question.thorough) return std::nullopt;
  const std::optional<bool> differs = differs_in_the_mean(constant);
  if (!differs) {
    remarks.unjudged[failure->property] =
        "it differs from the reference with constant draws, and has no finite mean over others";
    return std::nullopt;
  }
  if (*differs) return constant;
  remarks.judged.push_back(failure->property);
  remarks.notes.insert(fmt::format(
      "what it samples depends on the sharding, so it was compared in the mean over {} draws, "
      "which shows only large faults",
      kMostDraws));
  return std::nullopt;
}

// Completes "it ...".
std::optional<std::string> obstacle_in(const Outcome& outcome) {
  if (!outcome.failure || !outcome.failure->is_exception()) return outcome.discarded_because;
  return what_reference_does(*outcome.failure);
}

std::optional<Judged> compare_with_reference(const Trial& as_written, const Question& question,
                                             Outcome& remarks) {
  TrialPtr trial = drawing(as_written, Drawing::shared);
  if (reference_ignores_draws(*trial, question)) {
    trial = drawing(as_written, Drawing::undropped);
  } else if (!shares_all_draws(*trial)) {
    return compare_with_constant_draws(as_written, question, remarks);
  }
  Judged judged = judge_repeatable(trial, question);
  require_repeatable(judged, question);
  return judged;
}

void count_as_unjudged(const Outcome& with_own_draws, const Question& question, Outcome& whole) {
  const auto obstacle = obstacle_in(with_own_draws);
  for (const char* property : {"descent", "replicas"}) {
    if (!obstacle || !question.properties.contains(property)) continue;
    whole.unjudged[property] = "with each rank's own draws, it " + *obstacle;
  }
}

}  // namespace

bool is_seen_to_draw(Trial& trial) {
  return !trial.plan.replays_draws() &&
         (trial.reference().run().ops.draws || trial.subject().ops.draws);
}

bool has_hidden_draws(Trial& trial, const Judged& judged, const Question& question) {
  if (trial.plan.replays_draws()) return false;
  std::optional<std::string> differing;
  if (is_worth_a_second_run(*judged.trial, judged.outcome, question)) {
    differing = judged.trial->reference().find_nondeterminism(1);
  }
  if (!differing && !judged.fails_in_numbers()) return false;
  if (trial.watched().draws) return true;
  if (differing) reject_reference(*differing);
  return false;
}

Judged judge_with_draws(const std::shared_ptr<Trial>& as_written, const Question& question) {
  Question of_run = question;
  of_run.properties.clear();
  Judged judged{.outcome = evaluate(*as_written, of_run), .trial = as_written};
  if (judged.outcome.failure) return judged;
  // Other draws may suit the reference better.
  const std::optional<std::string> discarded = std::exchange(judged.outcome.discarded_because, {});
  judged.outcome.communicated = as_written->subject().calls > 0;
  bool is_judged = false;
  const auto take = [&](Judged more) {
    if (!more.outcome.discarded_because && !std::exchange(is_judged, true)) {
      judged.outcome.inconclusive = more.outcome.inconclusive;
    }
    judged.add(std::move(more));
  };
  std::optional<Judged> compared;
  if (as_written->plan.has_reference()) {
    compared = compare_with_reference(*as_written, question, judged.outcome);
    judged.outcome.notes.insert(
        "it draws random numbers. It was compared with dropout off and any other draws shared, and "
        "its slopes and replicas were judged with each rank's own draws");
  }
  if (compared && compared->outcome.discarded_because && !discarded) {
    judged.outcome.unjudged["value"] = "with draws that it shares with the ranks, the reference " +
                                       *compared->outcome.discarded_because;
  }
  if (compared) take(*compared);
  if (!judged.outcome.failure && (question.thorough || !compared)) {
    Judged own = judge_repeatable(variant_of(*as_written,
                                             [](Plan& plan) {
                                               drop_reference(plan);
                                               plan.handling.drawing = Drawing::own;
                                             }),
                                  question);
    // Whether a single device would raise on these draws too is not known.
    if (!discarded) count_as_unjudged(own.outcome, question, judged.outcome);
    if (!own.outcome.failure || !own.outcome.failure->is_exception()) {
      require_repeatable(own, question);
      take(std::move(own));
    }
  }
  if (!is_judged) {
    judged.outcome.discarded_because = compared ? compared->outcome.discarded_because : discarded;
    judged.outcome.inconclusive = !judged.outcome.discarded_because;
  }
  return judged;
}

}  // namespace rankcheck
