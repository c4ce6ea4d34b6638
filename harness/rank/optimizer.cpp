#include "harness/rank/optimizer.h"

#include <vector>
#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"
#include "harness/case/array.h"
#include "harness/rank/whole.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

SharedArray summed_along(const Axes& axes, const Mesh& mesh, const SharedArray& gradient) {
  const RankContext& context = RankContext::current();
  if (size_along(mesh, axes) == 1) return gradient;
  std::vector total{to_tensor(gradient, at::kDouble, Layout::contiguous, context.device)};
  const HarnessAtWork harness;
  group_of(ranks_along(mesh, axes, context.rank))->allreduce(total)->wait();
  return to_array(total.front());
}

}  // namespace

void take_sgd_step(const Role& role, const RankRecord& record, const NamedTensors& parameters,
                   const SharedArrays& gradients, RunTaps& taps) {
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.requires_grad()) continue;
    parameter.mutable_grad().reset();
    if (record.private_state.contains(name) || !role.contract.takes_steps(name)) continue;
    const Rule rule = role.contract.gradient_rule(name, record.synced_parameters.contains(name),
                                                  role.batch, RankContext::current().step);
    const SharedArray& own = gradients.at(name);
    Array updated = taps.values_of(parameter);
    add_scaled(updated, summed_along(rule.placement.partial, role.contract.mesh(), own),
               -kLearningRate / rule.divisor);
    assign_whole(parameter, updated);
    taps.introduce(parameter, &updated);
  }
}

}  // namespace rankcheck
