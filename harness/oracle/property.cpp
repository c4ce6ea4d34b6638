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

Mismatch evidence_of(const Comparison& mismatch, double tolerance) {
  const Array& got = mismatch.got->value;
  const Quantity& expected = *mismatch.expected;
  Mismatch evidence{.key = expected.key,
                    .shape = got.shape,
                    .expected_shape = expected.value->shape,
                    .error = mismatch.error,
                    .size = expected.size,
                    .tolerance = tolerance};
  if (mismatch.got->key.name.empty()) {
    evidence.how = Mismatch::How::missing;
  } else if (!same_shape(got, expected.value)) {
    evidence.how = Mismatch::How::shape;
  } else if (!all_finite(got)) {
    evidence.how = Mismatch::How::not_finite;
  }
  return evidence;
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

Judgement judge_comparisons(Trial& trial, std::initializer_list<Kind> kinds) {
  const auto wanted = [&](const Comparison& each) {
    return has_item(kinds, each.expected->key.kind);
  };
  if (std::ranges::none_of(trial.comparisons(), wanted)) return {.applies = false};
  const auto mismatch = std::ranges::find_if(trial.mismatches(), wanted);
  if (mismatch == trial.mismatches().end()) return {};
  const Quantity& expected = *mismatch->expected;
  return {.failure = Failure{.evidence = evidence_of(*mismatch, trial.tolerance().of(expected)),
                             .tensor = expected.key.name,
                             .step = expected.key.step}};
}

}  // namespace rankcheck
