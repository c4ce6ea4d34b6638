#include "harness/contract/contract.h"

#include "harness/plan/factor.h"
#include "harness/case/shape.h"
#include "harness/base/text.h"

namespace rankcheck {

double rank_divisor(const Plan& plan, const Case& test_case, bool of_reference) {
  // A reference that returns a tensor is given all ranks' upstream gradients as they are.
  const bool whole_loss = of_reference && plan.signature().output == Signature::Output::loss;
  return whole_loss ? 1 : test_case.world_size();
}

double intended_factor(const Plan& plan, const Case& test_case, bool of_reference,
                       const std::string& tensor, int step, double otherwise) {
  if (of_reference && plan.reference_kind != Plan::Reference::itself) return 1;
  // The tensor's own name wins over a glob, and a longer glob over a shorter one.
  const std::pair<std::string, std::string>* best = nullptr;
  for (const auto& scale : plan.subject.declaration.scales) {
    if (!glob_matches(scale.first, tensor) || (best != nullptr && best->first == tensor)) continue;
    if (best == nullptr || scale.first == tensor || scale.first.size() > best->first.size()) {
      best = &scale;
    }
  }
  if (best == nullptr) return otherwise;
  if (!of_reference) return evaluate_factor(best->second, factor_variables(test_case, step));
  Case on_one_rank = test_case;
  for (Step& each : on_one_rank.steps) each.rows = {total_rows(each.rows)};
  return evaluate_factor(best->second, factor_variables(on_one_rank, step));
}

double gradient_divisor(const Plan& plan, const Case& test_case, bool of_reference, bool averaged,
                        const std::string& tensor, int step) {
  return (averaged ? 1 : rank_divisor(plan, test_case, of_reference)) *
         intended_factor(plan, test_case, of_reference, tensor, step);
}

}  // namespace rankcheck
