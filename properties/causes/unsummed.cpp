#include "harness/oracle/cause.h"
#include "harness/oracle/exhibit.h"
#include "properties/causes/evidence.h"

namespace rankcheck {
namespace {

enum class Reduction : std::uint8_t { none, sum, mean };

// What would make the right tensor of the copies that lie along these axes.
Reduction missing_along(const Axes& axes, Trial& trial, const Comparison* mismatch) {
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
    spread = std::max(spread, max_difference(each.value->data, mismatch->got->value->data));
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

std::string name_others(const Axes& along, const Witness& anchor, Reduction missing) {
  std::vector<std::string> names;
  for (const Comparison& each : anchor.trial->mismatches()) {
    const QuantityKey& key = each.expected->key;
    if (key.step == anchor.failure.step && key.kind == Kind::gradient &&
        key.name != anchor.failure.tensor && !has_item(names, key.name) &&
        missing_along(along, *anchor.trial, &each) == missing) {
      names.push_back(key.name);
    }
  }
  return names.empty() ? "" : fmt::format(" So it is with the gradient of {}.", spoken_list(names));
}

std::string advice_on_partial(const Axes& along, const Witness& anchor) {
  std::string partial = fmt::format(R"(partial="{}")", fmt::join(along, ","));
  const std::string& name = anchor.failure.tensor;
  const auto parameter = anchor.trial->batch.parameters.find(name);
  if (parameter == anchor.trial->batch.parameters.end()) return partial;
  if (anchor.trial->plan.has_parallelized_models()) return "";
  return fmt::format(
      R"(layouts={{"{}": tensor("{}", {})}})",
      anchor.trial->plan.signature().has_modules() ? name.substr(name.find('.') + 1) : name,
      fmt::join(parameter->second->shape, " "), partial);
}

std::optional<Diagnosis> establish_unsummed(Investigation& investigation) {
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
    const Reduction missing = missing_along(along, *anchor.trial, mismatch);
    // Without a mesh, a missing mean is each rank's own result, which is `local-only`.
    if (missing == Reduction::none ||
        (missing == Reduction::mean && anchor.test_case().axes.empty())) {
      continue;
    }
    const bool is_sum = missing == Reduction::sum;
    const bool may_be_partial = is_sum && !anchor.test_case().axes.empty() &&
                                !anchor.trial->plan.owns_steps() &&
                                mismatch->got->key.kind != Kind::loss;
    const std::string partial = may_be_partial ? advice_on_partial(along, anchor) : "";
    const bool is_gradient = mismatch->got->key.kind == Kind::gradient;
    return Diagnosis{
        .message = fmt::format(
            "Each rank along {0} has only its own part of {1}. Their {2} is right, and each should "
            "hold that.{5}\nThe {2} over {0} is missing{3}.{4}",
            spoken_list(along), wrong_tensor_of(anchor), is_sum ? "sum" : "mean",
            is_gradient ? " in backward" : "",
            partial.empty()
                ? ""
                : fmt::format("\nIf other code adds the parts up, declare {}.", partial),
            is_gradient ? name_others(along, anchor, missing) : "")};
  }
  return std::nullopt;
}

const bool kUnsummedRegistered =
    register_cause({.name = "unsummed", .order = 42, .establish = establish_unsummed});

}  // namespace
}  // namespace rankcheck
