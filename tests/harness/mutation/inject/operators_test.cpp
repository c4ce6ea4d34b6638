#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include "harness/calls/rank_context.h"
#include "harness/mutation/inject/call_operators.h"
#include "harness/mutation/inject/op_operators.h"
#include "harness/simulator/simulator.h"

namespace rankcheck {
namespace {

using testing::ElementsAre;

std::vector<double> numbers_of(const at::Tensor& tensor) {
  const at::Tensor flat = tensor.detach().contiguous();
  return {flat.data_ptr<double>(), flat.data_ptr<double>() + flat.numel()};
}

// What rank 0 of three gets, where rank r sends r + 1. Empty if the operator does not apply.
std::vector<double> with_call_operator(const std::string& name, Operation operation) {
  const CallOperator& applied = *std::ranges::find(call_operators(), name, &CallOperator::name);
  std::vector<double> got;
  bool applies = false;
  Simulator simulator(3, 0);
  simulator.run([&](int rank) {
    const at::Tensor own = at::full({1}, rank + 1, at::kDouble);
    const at::Tensor all = operation == Operation::all_gather ? at::zeros({3}, at::kDouble) : own;
    const Call call{.operation = operation,
                    .inputs = {own},
                    .outputs = operation == Operation::all_gather ? all.split(1) : std::vector{own},
                    .group = std::make_shared<const GroupSpec>(),
                    .group_rank = rank};
    std::optional<ChangedCall> changed = applied.change(call, {});
    applies = applies || changed.has_value();
    post_changed(std::move(changed).value_or(ChangedCall{.call = call}), simulator)->wait();
    if (rank == 0) got = numbers_of(all);
  });
  return applies ? got : std::vector<double>();
}

TEST(CallOperators, EachBreaksACollectiveAsItsNameSays) {
  EXPECT_THAT(with_call_operator("drop_call", Operation::all_reduce), ElementsAre(1));
  EXPECT_THAT(with_call_operator("average_for_sum", Operation::all_reduce), ElementsAre(2));
  EXPECT_THAT(with_call_operator("leave_out_peer", Operation::all_reduce), ElementsAre(3));
  EXPECT_THAT(with_call_operator("reverse_ranks", Operation::all_gather), ElementsAre(3, 2, 1));
  EXPECT_THAT(with_call_operator("rotate_ranks", Operation::all_gather), ElementsAre(3, 1, 2));
}

TEST(CallOperators, OneThatWouldChangeNothingDoesNotApply) {
  for (const char* name :
       {"sum_for_average", "wrong_peer", "world_for_subgroup", "previous_data"}) {
    EXPECT_THAT(with_call_operator(name, Operation::all_reduce), ElementsAre()) << name;
  }
}

// The result of sum([1, 3]) on two ranks, and then the first element's gradient.
std::vector<double> with_op_operator(const std::string& name) {
  const OpOperator& applied = *std::ranges::find(op_operators(), name, &OpOperator::name);
  const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::sum", "");
  Simulator transport(2, 0);
  const RankContext context(transport, 0, 2);
  const at::Tensor x = at::tensor({1.0, 3.0}, at::kDouble).requires_grad_();
  std::vector<c10::IValue> values{x, {}};
  const at::Tensor result =
      applied.change_result({.schema = op.schema(), .name = "sum", .values = values}, x.sum());
  if (!result.defined()) return {};
  if (result.requires_grad()) result.backward();
  return {result.item<double>(), x.grad().defined() ? x.grad()[0].item<double>() : 0};
}

TEST(OpOperators, EachChangesTheValueTheGradientOrBoth) {
  EXPECT_THAT(with_op_operator("detach"), ElementsAre(4, 0));
  EXPECT_THAT(with_op_operator("times_W"), ElementsAre(8, 2));
  EXPECT_THAT(with_op_operator("gradient_over_W"), ElementsAre(4, 0.5));
  EXPECT_THAT(with_op_operator("negate"), ElementsAre(-4, -1));
  EXPECT_THAT(with_op_operator("mean_for_sum"), ElementsAre(2, 0.5));
  EXPECT_THAT(with_op_operator("sum_for_mean"), ElementsAre());
}

}  // namespace

}  // namespace rankcheck
