#include "harness/oracle/property.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "harness/base/text.h"

namespace rankcheck {
namespace {

std::vector<Property>& properties() {
  static std::vector<Property> all;
  return all;
}

std::string account_of(const Comparison& mismatch, double tolerance) {
  const Array& got = mismatch.got->value;
  const Array& expected = mismatch.expected->value;
  const std::string what = capitalised(describe(mismatch.expected->key));
  if (mismatch.got->key.name.empty()) return what + " is missing, or has another shape.";
  if (!same_shape(got, expected)) {
    return fmt::format("{} has the shape {}, where {} is expected.", what, got.shape,
                       expected.shape);
  }
  if (!all_finite(got)) return what + " holds NaN or infinity, and the reference's does not.";
  return fmt::format("{} is off by {:.3g}, where its size is {:.3g} and rounding explains {:.2g}.",
                     what, mismatch.error, mismatch.expected->size, tolerance);
}

}  // namespace

bool register_property(Property property) {
  properties().push_back(std::move(property));
  std::ranges::sort(properties(), {}, &Property::order);
  return true;
}

const std::vector<Property>& registered_properties() {
  return properties();
}

std::vector<std::string> property_names() {
  std::vector<std::string> names;
  std::ranges::transform(properties(), std::back_inserter(names), &Property::name);
  return names;
}

bool is_about_the_run(const Failure& failure) {
  return std::ranges::find(properties(), failure.property, &Property::name)->about_the_run;
}

Judgement judge_comparisons(Trial& trial, std::initializer_list<Kind> kinds) {
  const auto wanted = [&](const Comparison& each) { return has_item(kinds, each.expected->key.kind); };
  if (std::ranges::none_of(trial.comparisons(), wanted)) return {.applies = false};
  const auto mismatch = std::ranges::find_if(trial.mismatches(), wanted);
  if (mismatch == trial.mismatches().end()) return {};
  const Quantity& expected = *mismatch->expected;
  return {.failure = Failure{.tensor = expected.key.name,
                             .message = account_of(*mismatch, trial.tolerance().of(expected)),
                             .step = expected.key.step}};
}

}  // namespace rankcheck
