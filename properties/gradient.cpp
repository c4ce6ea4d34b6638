#include <string>
#include <vector>
#include "harness/base/text.h"
#include "harness/oracle/property.h"
#include "properties/descent.h"

namespace rankcheck {
namespace {

// A wrong loss has a wrong gradient by that fault alone. It takes a second fault for the gradient
// to be neither the reference's nor that of the subject's own loss.
Judgement judge_behind_wrong_value(Trial& trial) {
  if (trial.plan.skips("descent") || trial.plan.owns_steps()) return {.applies = false};
  std::vector<std::string> suspects;
  for (const Comparison& each : trial.mismatches()) {
    const QuantityKey& key = each.expected->key;
    if (key.kind == Kind::gradient && key.step == 0 && !has_item(suspects, key.name)) {
      suspects.push_back(key.name);
    }
  }
  return judge_slopes(trial, suspects, 0);
}

// Every gradient matches the reference, element by element.
Judgement judge_gradient(Trial& trial, bool /*thorough*/) {
  return trial.plan.has_known_wrong_value ? judge_behind_wrong_value(trial)
                                          : judge_comparisons(trial, {Kind::gradient});
}

const bool kGradientRegistered = register_property(
    {.name = "gradient", .order = 40, .judge = judge_gradient, .needs_reference = true});

}  // namespace

}  // namespace rankcheck
