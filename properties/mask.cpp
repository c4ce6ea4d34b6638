#include "harness/oracle/property.h"
#include "properties/pair_map.h"

namespace rankcheck {
namespace {

// The masks that the subject exposes are the reference's, and so is its pair map.
Judgement judge_mask(Trial& trial, bool thorough) {
  Judgement exposed = judge_comparisons(trial, {Kind::mask});
  if (exposed.failure || !thorough || !trial.plan.signature().contrastive ||
      !trial.plan.has_reference() || trial.plan.handling.is_shadowed)
    return exposed;
  const std::optional<Case> basis = basis_case(trial.plan, trial.test_case);
  if (!basis) return exposed;
  Trial on_basis(trial.plan, *basis, trial.effort, trial.subject_options);
  if (!wrong_pair_map(on_basis)) return {};
  return {.failure = Failure{.evidence = WrongPairs(),
                             .tensor = "pair map",
                             .step = static_cast<int>(basis->steps.size()) - 1}};
}

const bool kMaskRegistered =
    register_property({.name = "mask", .order = 50, .judge = judge_mask, .needs_reference = true});

}  // namespace
}  // namespace rankcheck
