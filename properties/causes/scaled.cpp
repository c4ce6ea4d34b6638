#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/contract/contract.h"
#include "harness/oracle/cause.h"
#include "harness/oracle/exhibit.h"
#include "properties/causes/evidence.h"
#include "properties/causes/factor_fit.h"
#include "properties/causes/scale_account.h"
#include "properties/stops.h"

namespace rankcheck {
namespace {

std::optional<Ratio> ratio_to_reference(Trial& trial, const QuantityKey& key) {
  std::optional<Ratio> ratio;
  for (const Comparison& each : trial.comparisons()) {
    if (each.expected->key != key) continue;
    const std::optional<Fit> fit = best_fit(each.got->value, each.expected->value);
    if (!fit) return std::nullopt;
    const double allowed =
        std::max(1.0, std::abs(fit->factor)) * trial.tolerance().of(*each.expected);
    const double slack = 4 * allowed / max_abs(each.expected->value);
    // A shadow's tolerance is leeway for another formula, and no rounding that a fit could suffer.
    const double most_residual = trial.plan.handling.is_shadowed ? allowed / 4 : 4 * allowed;
    if (fit->residual > most_residual || (ratio && std::abs(ratio->value - fit->factor) > slack)) {
      return std::nullopt;
    }
    ratio = {.value = fit->factor, .slack = slack};
  }
  return ratio;
}

// For a subject whose reference has the same wrong backward.
std::optional<Ratio> ratio_to_slopes(Trial& trial, const std::string& input, int step) {
  constexpr double kFiniteDifferences = 1e-4;
  const SlopeMeter meter(trial, step, Stops(trial, step).likeliest());
  const auto ratio_of = [](const Slope& slope) {
    const double value = slope.predicted / slope.measured;
    const double of_measured =
        (slope.slack - slope.slack_of_predicted) * std::max(1.0, std::abs(value));
    const double slack = (std::abs(value) * kFiniteDifferences) +
                         ((slope.slack_of_predicted + of_measured) / std::abs(slope.measured));
    return Ratio{.value = value, .slack = slack};
  };
  const std::optional<Slope> own = meter.along(gradient_direction(trial, step, input));
  const std::optional<Slope> random = meter.along(random_direction(trial, step, input, Random(0)));
  if (!own || !random) return std::nullopt;
  const Ratio a = ratio_of(*own);
  const Ratio b = ratio_of(*random);
  return std::abs(a.value - b.value) <= a.slack + b.slack ? std::optional(a) : std::nullopt;
}

// The factor on a tensor, with any that the author has declared, if one fits all the witnesses.
std::optional<std::string> factor_on(QuantityKey key, const std::vector<Witness>& witnesses) {
  std::vector<Ratio> ratios;
  for (const Witness& witness : witnesses) {
    Trial& trial = *witness.trial;
    const Comparison* mismatch = mismatch_behind(witness.failure, trial);
    const bool by_slopes = mismatch == nullptr;
    key.step = by_slopes ? witness.failure.step : mismatch->expected->key.step;
    // Other options may leave a tensor out, as tied towers do.
    if (!by_slopes && trial.reference().quantities().find(key) == nullptr) continue;
    std::optional<Ratio> ratio =
        by_slopes ? ratio_to_slopes(trial, key.name, key.step) : ratio_to_reference(trial, key);
    if (!ratio || !(std::abs(ratio->value) > 4 * ratio->slack)) return std::nullopt;
    const double declared =
        Contract(trial.plan, trial.test_case, Side::subject).intended_factor(key.name, key.step);
    ratios.push_back(
        {.value = ratio->value * declared,
         .slack = ratio->slack * std::abs(declared),
         .variables = factor_variables(trial.plan.signature(), trial.test_case, key.step)});
  }
  return fit_factor(ratios, witnesses.front().test_case().axes);
}

ScaleAccount account_for_step(int step, const std::vector<Witness>& witnesses) {
  Trial& trial = *witnesses.front().trial;
  const std::vector<RankRecord>& ranks = trial.subject().ranks;
  ScaleAccount account{
      .communicates_in_backward = trial.subject().waits_in_backward > 0,
      .has_equal_losses = loss_of(ranks.front().steps[step]) == loss_of(ranks.back().steps[step]),
      .has_mesh = !trial.test_case.axes.empty()};
  for (const Quantity& expected : trial.reference().quantities().all) {
    const QuantityKey& key = expected.key;
    const auto is_this = [&](const Comparison& each) { return each.expected == &expected; };
    if (key.step != step || !is_value_or_gradient(key.kind) ||
        std::ranges::none_of(trial.comparisons(), is_this) ||
        trial.tolerance().is_vacuous(expected, HUGE_VAL)) {
      continue;
    }
    if (std::ranges::none_of(trial.mismatches(), is_this)) {
      // A gradient that is zero but for rounding is neither right nor scaled.
      if (max_abs(expected.value) > trial.tolerance().of(expected)) account.right.push_back(key);
    } else if (const auto factor = factor_on(key, witnesses)) {
      account.scaled[*factor].push_back(key);
    } else {
      account.otherwise_wrong.push_back(key);
    }
  }
  return account;
}

std::optional<Diagnosis> establish_for(const QuantityKey& key, Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  const Comparison* mismatch = mismatch_behind(anchor.failure, *anchor.trial);
  // Some factors are pure only under the simplest options, as a variance's is at momentum 1.
  for (const bool vary_options : {true, false}) {
    const std::vector<Witness>& witnesses = investigation.witnesses(vary_options);
    const std::optional<std::string> factor = factor_on(key, witnesses);
    // Raw gradients are judged but for one factor.
    if (!factor || (investigation.plan.handling.has_raw_gradients && *factor == "1")) continue;
    if (mismatch != nullptr) {
      return Diagnosis{
          .factor = *factor,
          .message = explain_factor(key, *factor, account_for_step(key.step, witnesses))};
    }
    return Diagnosis{
        .factor = *factor,
        .message = fmt::format(
            "{} is {} times the slope that its loss really has.\n"
            "{}{}",
            capitalised(describe(key)), *factor,
            *factor == "65536"
                ? "That is a GradScaler's first scale, which unscale_ or step takes off."
                : kAlteredOnPurpose,
            Stops(*anchor.trial, anchor.failure.step).describe_cuts())};
  }
  return std::nullopt;
}

std::optional<Diagnosis> establish_scaled(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  const Comparison* mismatch = mismatch_behind(anchor.failure, *anchor.trial);
  if (mismatch == nullptr) {
    if (anchor.failure.property != "descent") return std::nullopt;
    return establish_for({.kind = Kind::gradient, .name = anchor.failure.tensor}, investigation);
  }
  const QuantityKey& key = mismatch->expected->key;
  std::optional<Diagnosis> diagnosis = establish_for(key, investigation);
  if (diagnosis || key.kind != Kind::loss) return diagnosis;
  // No factor fits a loss of which one term is scaled.
  std::set<QuantityKey> terms;
  for (const Comparison& each : anchor.trial->mismatches()) {
    const QuantityKey& other = each.expected->key;
    if (other.kind == Kind::term && other.step == key.step) terms.insert(other);
  }
  return terms.size() == 1 ? establish_for(*terms.begin(), investigation) : std::nullopt;
}

const bool kScaledRegistered =
    register_cause({.name = "scaled", .order = 70, .establish = establish_scaled});

}  // namespace
}  // namespace rankcheck
