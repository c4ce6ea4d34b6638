#include "harness/rank/optimizer.h"

#include <vector>
#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"
#include "harness/case/array.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

Array summed_over_ranks(const Array& gradient) {
  RankContext& context = RankContext::current();
  if (context.world_size == 1) return gradient;
  std::vector total{to_tensor(gradient, at::kDouble, Layout::contiguous, context.device)};
  context.in_training_loop = true;
  world_group()->allreduce(total)->wait();
  context.in_training_loop = false;
  return to_array(total.front());
}

}  // namespace

void take_sgd_step(const Role& role, const RankRecord& record, const NamedTensors& parameters,
                   const NamedArrays& gradients, RunTaps& taps) {
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.requires_grad()) continue;
    parameter.mutable_grad().reset();
    if (record.private_state.contains(name) || !role.contract.takes_steps(name)) continue;
    const Rule rule = role.contract.gradient_rule(name, record.synced_parameters.contains(name),
                                                  RankContext::current().step);
    const Array& own = gradients.at(name);
    Array updated = to_array(parameter);
    add_scaled(updated, rule.is_partial() ? summed_over_ranks(own) : own,
               -kLearningRate / rule.divisor);
    assign(parameter, updated);
    taps.introduce(parameter, &updated);
  }
}

}  // namespace rankcheck
