#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "harness/case/contract.h"
#include "harness/oracle/cause.h"
#include "harness/oracle/exhibit.h"
#include "properties/causes/evidence.h"
#include "properties/causes/factor_fit.h"
#include "properties/slope.h"

namespace rankcheck {
namespace {

std::optional<Ratio> ratio_to_reference(Trial& trial, const QuantityKey& key) {
  std::optional<Ratio> ratio;
  for (const Comparison& each : trial.comparisons()) {
    if (each.expected->key != key) continue;
    const std::optional<Fit> fit = best_fit(each.got->value, each.expected->value);
    if (!fit) return std::nullopt;
    const double allowed = std::max(1.0, std::abs(fit->factor)) * trial.tolerance().of(*each.expected);
    const double slack = 4 * allowed / max_abs(each.expected->value);
    if (fit->residual > 4 * allowed || (ratio && std::abs(ratio->value - fit->factor) > slack)) {
      return std::nullopt;
    }
    ratio = {.value = fit->factor, .slack = slack};
  }
  return ratio;
}

// For a subject whose reference has the same wrong backward.
std::optional<Ratio> ratio_to_slopes(Trial& trial, const std::string& input) {
  constexpr double kFiniteDifferences = 1e-4;
  const SlopeMeter meter(trial);
  const auto ratio_of = [](const Slope& slope) {
    const double value = slope.predicted / slope.measured;
    const double slack = std::abs(value) * kFiniteDifferences +
                         (slope.slack * std::max(1.0, std::abs(value)) / std::abs(slope.measured));
    return Ratio{.value = value, .slack = slack};
  };
  const std::optional<Slope> own = meter.along(gradient_direction(trial, input));
  const std::optional<Slope> random = meter.along(random_direction(trial, input, Random(0)));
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
    key.step = witness.failure.step;
    const bool by_slopes = trial.mismatches().empty();
    // Other options may leave a tensor out, as tied towers do.
    if (!by_slopes && trial.reference().quantities().find(key) == nullptr) continue;
    std::optional<Ratio> ratio = by_slopes ? ratio_to_slopes(trial, key.name) : ratio_to_reference(trial, key);
    if (!ratio || !(std::abs(ratio->value) > 4 * ratio->slack)) return std::nullopt;
    const double declared = intended_factor(trial.plan, trial.test_case, false, key.name, key.step);
    ratios.push_back({.value = ratio->value * declared,
                      .slack = ratio->slack * std::abs(declared),
                      .variables = factor_variables(trial.test_case, key.step)});
  }
  return fit_factor(ratios);
}

// The loss, terms, output and gradients of the failing step, by what is the matter with them.
struct Account {
  std::map<std::string, std::vector<QuantityKey>> scaled;  // By factor.
  std::vector<QuantityKey> right;
  std::vector<QuantityKey> otherwise_wrong;
};

Account account_for_others(const std::vector<Witness>& witnesses) {
  Trial& trial = *witnesses.front().trial;
  Account account;
  for (const Quantity& expected : trial.reference().quantities().all) {
    const QuantityKey& key = expected.key;
    const auto is_this = [&](const Comparison& each) { return each.expected == &expected; };
    if (key.step != witnesses.front().failure.step || key.kind > Kind::gradient ||
        std::ranges::none_of(trial.comparisons(), is_this) || trial.tolerance().is_vacuous(expected)) {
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

// "The loss and the gradients of image and text are"
std::string subject_and_verb(const std::vector<QuantityKey>& keys) {
  std::vector<std::string> phrases;
  std::vector<std::string> gradients;
  for (const QuantityKey& key : keys) {
    if (key.kind == Kind::gradient) {
      gradients.push_back(key.name);
    } else {
      phrases.push_back(describe(key));
    }
  }
  if (!gradients.empty()) {
    phrases.push_back(fmt::format("the gradient{} of {}", gradients.size() > 1 ? "s" : "", spoken_list(gradients)));
  }
  return capitalised(spoken_list(phrases)) + (keys.size() > 1 ? " are" : " is");
}

// A module's parameters are named by one glob, if none of them is left out.
std::string scales_line(const Account& account) {
  std::map<std::string, std::set<std::string>> factors_of_prefix;
  const auto prefix = [](const QuantityKey& key) { return key.name.substr(0, key.name.find('.')); };
  for (const auto& [factor, keys] : account.scaled) {
    for (const QuantityKey& key : keys) factors_of_prefix[prefix(key)].insert(factor);
  }
  for (const QuantityKey& key : account.right) factors_of_prefix[prefix(key)].insert("1");
  std::vector<std::string> entries;
  for (const auto& [factor, keys] : account.scaled) {
    for (const QuantityKey& key : keys) {
      const bool whole_module = prefix(key) != key.name && factors_of_prefix[prefix(key)].size() == 1;
      std::string pattern = whole_module ? prefix(key) + ".*" : key.name;
      if (account.right.empty() && account.scaled.size() == 1 && keys.size() > 1) pattern = "*";
      const std::string entry = fmt::format(R"("{}": "{}")", pattern, factor);
      if (!holds(entries, entry)) entries.push_back(entry);
    }
  }
  return fmt::format("If that is intended, declare scales={{{}}}.", fmt::join(entries, ", "));
}

std::string_view usual_reason(const std::string& factor, const QuantityKey& key, bool all_alike) {
  const bool gradient = key.kind == Kind::gradient;
  if (factor == "1/W" && gradient) {
    return "every rank computes the full loss, but only its own rows carry gradient; or an "
           "all_reduce has no backward";
  }
  if (factor == "W" && gradient) {
    return "a factor W was kept after moving to a differentiable gather, or a gradient is summed "
           "over ranks and then averaged again";
  }
  if (factor == "W" || factor == "1/W") {
    return all_alike ? "DDP averages over ranks, so a rank's loss must be a mean, with no W in it"
                     : "the loss is summed over ranks where it should be averaged, or the reverse";
  }
  if (factor.starts_with("chunks") || factor.starts_with("ceil")) {
    return "it takes part in the backward pass of every chunk, and so is counted once per chunk";
  }
  if (factor.find("N-1") != std::string::npos) return "a biased variance for an unbiased one, or the reverse";
  return "";
}

std::string explain(const QuantityKey& key, const std::string& factor, Account account) {
  if (!holds(account.scaled[factor], key)) account = {.scaled = {{factor, {key}}}};
  std::vector<std::string> lines;
  for (const auto& [each_factor, keys] : account.scaled) {
    const std::string line = fmt::format(
        "{} exactly {} {} the single-device one{}.", subject_and_verb(keys), each_factor,
        each_factor.starts_with("1/") ? "of" : "times", keys.size() > 1 ? "s" : "");
    lines.insert(each_factor == factor ? lines.begin() : lines.end(), line);
  }
  if (!account.right.empty()) {
    lines.push_back(subject_and_verb(account.right) + " right, so no factor on the loss mends it.");
  }
  if (!account.otherwise_wrong.empty()) {
    lines.push_back(subject_and_verb(account.otherwise_wrong) + " wrong in another way.");
  }
  const std::string_view reason = usual_reason(factor, key, account.right.empty());
  if (!reason.empty()) lines.push_back(fmt::format("Usual reason: {}.", reason));
  if (account.otherwise_wrong.empty() && key.kind <= Kind::gradient) lines.push_back(scales_line(account));
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::optional<Diagnosis> establish(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  const Comparison* mismatch = mismatch_behind(anchor.failure, *anchor.trial);
  if (mismatch == nullptr && anchor.failure.property != "descent") return std::nullopt;
  const QuantityKey key = mismatch != nullptr
                              ? mismatch->expected->key
                              : QuantityKey{.kind = Kind::gradient, .name = anchor.failure.tensor};
  // Some factors are pure only under the simplest options, as a variance's is at momentum 1.
  for (const bool vary_options : {true, false}) {
    const std::vector<Witness>& witnesses = investigation.witnesses(vary_options);
    const std::optional<std::string> factor = factor_on(key, witnesses);
    if (!factor) continue;
    if (mismatch != nullptr) {
      return Diagnosis{.factor = *factor, .message = explain(key, *factor, account_for_others(witnesses))};
    }
    return Diagnosis{.factor = *factor,
                     .message = fmt::format("{} is {} times the slope that its loss really has.\n"
                                            "Usual reason: a custom backward, or a detach on one "
                                            "of several paths.\n{}",
                                            capitalised(describe(key)), *factor, kStopGradientHint)};
  }
  return std::nullopt;
}

const bool kRegistered = register_cause({.name = "scaled", .order = 70, .establish = establish});

}  // namespace
}  // namespace rankcheck
