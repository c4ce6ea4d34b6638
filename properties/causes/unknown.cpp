#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "harness/oracle/cause.h"
#include "harness/oracle/exhibit.h"
#include "properties/causes/evidence.h"
#include "properties/stops.h"

namespace rankcheck {
namespace {

bool has_no_gradient(Trial& trial) {
  return std::ranges::all_of(trial.got().all, [](const Quantity& each) {
    return each.key.kind != Kind::gradient || each.size == 0;
  });
}

std::string describe_fit(const Comparison& mismatch) {
  constexpr double kRounding = 1e-9;
  const std::optional<Fit> fit = best_fit(mismatch.got->value, mismatch.expected->value);
  if (!fit) return "";
  if (max_abs(mismatch.got->value) == 0) return "\nIt is zero throughout.";
  if (fit->residual <= kRounding * max_abs(mismatch.got->value)) {
    return fmt::format(
        "\nThe best-fit factor is {:.4g}, with no residual, but no one rule gives it on other "
        "cases too.",
        fit->factor);
  }
  return fmt::format(
      "\nThe best-fit factor is {:.4g}, and leaves a residual of {:.3g}% of its size.", fit->factor,
      100 * fit->residual / max_abs(mismatch.expected->value));
}

// Says what the experiments did show.
std::optional<Diagnosis> establish(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  std::string message = describe(anchor.failure);
  if (const Comparison* mismatch = mismatch_behind(anchor.failure, *anchor.trial)) {
    message += describe_fit(*mismatch);
  }
  std::vector<std::string> conditions;
  for (const auto& [trait, accounts] : investigation.needs()) {
    conditions.insert(conditions.end(), accounts.begin(), accounts.end());
  }
  for (const auto& [name, domain] : investigation.plan.declared.options) {
    // A size, such as a chunk's, can be large enough to take the fault out of play.
    Case largest = anchor.test_case();
    largest.options[name] = nearest(domain, domain.high);
    if (domain.whole && investigation.holds_on(largest)) {
      conditions.push_back(fmt::format("with {} = {}", name, domain.high));
    }
  }
  if (!conditions.empty()) message += fmt::format("\nIt holds {}.", spoken_list(conditions));
  if (anchor.test_case().world_size() > 1 && !holds_on_one_rank(investigation)) {
    message += "\nIt fails on a single rank too, so look beyond the communication.";
  }
  if (investigation.plan.handling.drawing == Drawing::constant) {
    message +=
        "\nIts random numbers were held constant, and its mean over many draws differs too. If it "
        "is meant to sample from each rank's own rows, declare reference=False.";
  }
  if (investigation.plan.handling.drawing == Drawing::own) {
    message += "\nIt was run with dropout on, so a backward pass that draws anew would do this.";
  }
  if (is_never_averaged(anchor)) message += fmt::format("\n{}", kNeverAveraged);
  if ((anchor.failure.property == "gradient" || anchor.failure.property == "descent") &&
      has_no_gradient(*anchor.trial)) {
    message +=
        investigation.plan.signature().backward
            ? "\nIt gives no gradient at all. With backward=True, it must call backward itself."
            : "\nIt gives no gradient at all: its result is detached, or a plain number.";
  } else if (anchor.failure.property == "descent") {
    message += fmt::format("\nUsual reason: a wrong custom backward.\n{}{}", kAlteredOnPurpose,
                           Stops(*anchor.trial, anchor.failure.step).describe_cuts());
  }
  return Diagnosis{.message = message};
}

const bool kRegistered = register_cause(
    {.name = "unknown", .order = std::numeric_limits<int>::max(), .establish = establish});

}  // namespace
}  // namespace rankcheck
