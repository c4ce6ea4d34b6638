#include "harness/oracle/cause.h"
#include "harness/oracle/exhibit.h"
#include "properties/causes/evidence.h"

namespace rankcheck {
namespace {

enum class Reduction : std::uint8_t { none, sum, mean };

// What would make the right tensor of the copies that lie along these axes.
Reduction missing_along(const Axes& axes, const Witness& witness) {
  Trial& trial = *witness.trial;
  const Comparison* mismatch = mismatch_behind(witness.failure, trial);
  if (mismatch == nullptr || !mismatch->got->rank || !std::isfinite(mismatch->error)) {
    return Reduction::none;
  }
  const std::vector<int> ranks = ranks_along(mesh_of(trial.test_case), axes, *mismatch->got->rank);
  const Array& expected = mismatch->expected->value;
  Array sum = zeros(expected.shape);
  double spread = 0;
  std::size_t copies = 0;
  for (const Quantity& each : trial.got().all) {
    if (each.key != mismatch->got->key || !has_item(ranks, each.rank.value_or(0))) continue;
    if (!same_shape(each.value, expected)) return Reduction::none;
    add_scaled(sum, each.value, 1);
    spread = std::max(spread, max_difference(each.value.data, mismatch->got->value.data));
    ++copies;
  }
  const double slack =
      std::min(static_cast<double>(copies) * slack_for(*mismatch, trial), mismatch->error / 4);
  // Equal copies are a matter of one factor.
  if (copies != ranks.size() || spread <= slack) return Reduction::none;
  if (max_difference(sum.data, expected.data) <= slack) return Reduction::sum;
  scale(sum, 1 / static_cast<double>(copies));
  return max_difference(sum.data, expected.data) <= slack ? Reduction::mean : Reduction::none;
}

std::optional<Diagnosis> establish(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  Axes axes = keys_of(mesh_of(anchor.test_case()));
  std::erase_if(axes, [&](const auto& axis) { return anchor.test_case().size_of_axis(axis) == 1; });
  const Comparison* mismatch = mismatch_behind(anchor.failure, *anchor.trial);
  if (axes.empty() || mismatch == nullptr || !is_value_or_gradient(mismatch->got->key.kind)) {
    return std::nullopt;
  }
  std::vector<Axes> candidates{axes};
  for (const std::string& axis : axes) candidates.push_back({axis});
  for (const Axes& along : candidates) {
    const Reduction missing = missing_along(along, anchor);
    // Without a mesh, a missing mean is each rank's own result, which is `local-only`.
    if (missing == Reduction::none ||
        (missing == Reduction::mean && anchor.test_case().axes.empty())) {
      continue;
    }
    const bool is_sum = missing == Reduction::sum;
    const bool may_be_partial = is_sum && !anchor.test_case().axes.empty() &&
                                !anchor.trial->plan.owns_steps() &&
                                mismatch->got->key.kind != Kind::loss;
    return Diagnosis{
        .message = fmt::format(
            "Each rank along {0} has only its own part of {1}. Their {2} is right, and each should "
            "hold that.\nThe {2} over {0} is missing{3}.{4}",
            spoken_list(along), wrong_tensor_of(anchor), is_sum ? "sum" : "mean",
            mismatch->got->key.kind == Kind::gradient ? " in backward" : "",
            may_be_partial
                ? fmt::format("\nIf other code adds the parts up, declare partial=\"{}\".",
                              fmt::join(along, ","))
                : "")};
  }
  return std::nullopt;
}

const bool kRegistered = register_cause({.name = "unsummed", .order = 42, .establish = establish});

}  // namespace
}  // namespace rankcheck
