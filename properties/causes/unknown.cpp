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
  // One factor always fits one number.
  const std::vector<double>& expected = mismatch.expected->value->data;
  if (std::ssize(expected) - std::ranges::count(expected, 0.0) < 2) return "";
  if (fit->residual <= kRounding * max_abs(mismatch.got->value)) {
    return fmt::format(
        "\nThe best-fit factor is {:.4g}, with no residual, but no one rule gives it on other "
        "cases too.",
        fit->factor);
  }
  constexpr double kMostResidual = 0.25;
  const double residual = fit->residual / max_abs(mismatch.got->value);
  if (residual > kMostResidual) return "\nNo factor comes near to mending it.";
  return fmt::format(
      "\nThe best-fit factor is {:.4g}, and leaves a residual of {:.3g}% of its size.", fit->factor,
      100 * residual);
}

std::string restate_unknown(const Witness& witness) {
  const Comparison* mismatch = mismatch_behind(witness.failure, *witness.trial);
  return describe(witness.failure) + (mismatch != nullptr ? describe_fit(*mismatch) : "");
}

// Says what the experiments did show.
std::optional<Diagnosis> establish_unknown(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  std::string message;
  const std::string cuts = anchor.failure.property == "descent"
                               ? Stops(*anchor.trial, anchor.failure.step).describe_cuts()
                               : "";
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
    message += "\nIt fails on a single rank too.";
  }
  if (investigation.plan.handling.drawing == Drawing::constant) {
    message +=
        "\nIts random numbers were held constant, and its mean over many draws differs too. If it "
        "is meant to sample from each rank's own rows, declare reference=False.";
  }
  if (investigation.plan.handling.drawing == Drawing::own) {
    message += "\nIt was run with dropout on, so a backward pass that draws anew would do this.";
  }
  if (investigation.plan.owns_steps() && anchor.failure.property == "gradient") {
    message += "\nThat is the gradient as its optimizer sees it, after any clipping or unscaling.";
  }
  if (is_never_averaged(anchor)) message += "\n" + explain_never_averaged(anchor);
  if ((anchor.failure.property == "gradient" || anchor.failure.property == "descent") &&
      has_no_gradient(*anchor.trial)) {
    message +=
        investigation.plan.signature().backward
            ? "\nIt gives no gradient at all. With backward=True, it must call backward itself."
            : "\nIt gives no gradient at all: its result is detached, or a plain number.";
  } else if (anchor.failure.property == "descent") {
    message += cuts.empty()
                   ? fmt::format("\nNo stop of the gradient explains it.\n{}", kAlteredOnPurpose)
                   : cuts;
  }
  return Diagnosis{.figures = restate_unknown(anchor), .message = message};
}

const bool kUnknownRegistered = register_cause({.name = "unknown",
                                                .order = std::numeric_limits<int>::max(),
                                                .establish = establish_unknown,
                                                .restate = restate_unknown});

}  // namespace
}  // namespace rankcheck
