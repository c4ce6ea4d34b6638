#include "harness/oracle/model_parallel.h"

#include <cmath>

namespace rankcheck {
namespace {

bool have_disjoint_supports(const Array& a, const Array& b) {
  return max_abs(a) > 0 && max_abs(b) > 0 &&
         std::ranges::equal(a.data, b.data, [](double x, double y) { return x == 0 || y == 0; });
}

}  // namespace

bool looks_model_parallel(Trial& trial) {
  const Signature& signature = trial.plan.signature();
  const Run& run = trial.subject();
  if (!signature.mesh.empty() || !trial.plan.subject.declaration.family.empty() || run.failure ||
      run.ranks.size() < 2 || run.calls == 0 || signature.output != Signature::Output::loss) {
    return false;
  }
  const StepRecord& first = run.ranks[0].steps.front();
  const StepRecord& second = run.ranks[1].steps.front();
  if (loss_of(first) != loss_of(second)) return false;
  return std::ranges::any_of(first.gradients, [&](const auto& each) {
    const auto& [name, gradient] = each;
    const auto input = std::ranges::find(signature.inputs, name, &Input::name);
    const auto other = second.gradients.find(name);
    if ((input != signature.inputs.end() && input->is_split()) || gradient->shape.size() < 2 ||
        other == second.gradients.end()) {
      return false;
    }
    const auto whole = trial.batch.parameters.find(name);
    if (whole != trial.batch.parameters.end() && whole->second->shape != gradient->shape)
      return true;
    const bool is_summed = input != signature.inputs.end() && run.waits_in_backward > 0 &&
                           *gradient == *other->second && max_abs(gradient) > 0;
    return is_summed || have_disjoint_supports(gradient, other->second);
  });
}

}  // namespace rankcheck
