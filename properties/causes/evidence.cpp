#include "properties/causes/evidence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/case/precision.h"
#include "harness/oracle/exhibit.h"

namespace rankcheck {

double slack_for(const Comparison& mismatch, Trial& trial) {
  // The tolerance is that of the right result, and a wrong one may be worse conditioned.
  const double share = std::pow(precision_of(trial.tolerance().dtype()).roundoff, 0.6);
  return trial.tolerance().of(*mismatch.expected) + (share * mismatch.got->size);
}

bool explains(const Witness& witness, const Quantities& model) {
  const Comparison* mismatch = mismatch_behind(witness.failure, *witness.trial);
  if (mismatch == nullptr) return false;
  const double slack = std::min(slack_for(*mismatch, *witness.trial), mismatch->error / 4);
  return std::ranges::all_of(witness.trial->got().all, [&](const Quantity& got) {
    if (got.key != mismatch->got->key) return true;
    const auto modelled = std::ranges::find_if(model.all, [&](const Quantity& each) {
      return each.key == got.key && each.rank.value_or(0) == got.rank.value_or(0);
    });
    return modelled != model.all.end() &&
           max_difference(modelled->value->data, got.value->data) <= slack;
  });
}

std::optional<Fit> best_fit(const Array& got, const Array& expected) {
  if (!same_shape(got, expected)) return std::nullopt;
  const double factor = dot(got, expected) / dot(expected, expected);
  if (!std::isfinite(factor)) return std::nullopt;
  Array fitted = expected;
  scale(fitted, factor);
  return Fit{.factor = factor, .residual = max_difference(got.data, fitted.data)};
}

std::string wrong_tensor_of(const Witness& witness) {
  const Comparison* mismatch = mismatch_behind(witness.failure, *witness.trial);
  return describe(mismatch != nullptr
                      ? mismatch->expected->key
                      : QuantityKey{.kind = Kind::gradient, .name = witness.failure.tensor});
}

bool value_is_right(Trial& trial) {
  return std::ranges::none_of(trial.mismatches(), [](const Comparison& each) {
    return is_value(each.expected->key.kind) && each.expected->key.step == 0;
  });
}

bool holds_on_one_rank(const Investigation& investigation) {
  const std::optional<Witness> witness =
      investigation.attempt(on_one_rank(investigation.anchor().test_case()));
  return !witness || witness->failure.property != investigation.anchor().failure.property;
}

std::string explain_never_averaged(const Witness& witness) {
  std::vector<std::string> unused;
  for (const Quantity& each : witness.trial->reference().quantities().all) {
    if (each.key.kind == Kind::gradient && each.key.step == witness.failure.step &&
        each.size == 0 &&
        witness.trial->subject().ranks.front().synced_parameters.contains(each.key.name)) {
      unused.push_back(each.key.name);
    }
  }
  const std::string seen = "The ranks' gradients of it differ, so DDP never averaged them.\n";
  if (unused.empty()) {
    return seen +
           "Usual reason: the last backward pass runs under no_sync(), or goes round the wrapper "
           "through .module.";
  }
  return fmt::format(
      "{}The loss leaves {} unused. DDP waits for a gradient that never comes, unless module() is "
      "given find_unused_parameters=True.",
      seen, spoken_list(unused));
}

bool is_never_averaged(const Witness& witness) {
  const Comparison* mismatch = mismatch_behind(witness.failure, *witness.trial);
  if (mismatch == nullptr || mismatch->got->key.kind != Kind::gradient) return false;
  const Mesh mesh = mesh_of(witness.test_case());
  const Axes& averaged = *witness.trial->plan.signature().averaged;
  const auto line_of = [&](const Quantity& each) {
    return first_along(mesh, averaged, each.rank.value_or(0));
  };
  return std::ranges::any_of(witness.trial->got().all, [&](const Quantity& other) {
    return other.key == mismatch->got->key && line_of(other) == line_of(*mismatch->got) &&
           all_finite(other.value) && *other.value != *mismatch->got->value;
  });
}

}  // namespace rankcheck
