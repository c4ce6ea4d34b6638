#include "harness/places/probes/exchanges.h"

#include <torch/csrc/autograd/variable.h>

#include <numeric>

#include "harness/base/text.h"
#include "harness/calls/backend.h"
#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"

namespace rankcheck {
namespace {

using Lengths = std::vector<std::int64_t>;

Lengths lengths_of(const std::vector<at::Tensor>& tensors) {
  Lengths lengths;
  lengths.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) lengths.push_back(tensor.numel());
  return lengths;
}

std::int64_t total_of(const Lengths& lengths) {
  return std::reduce(lengths.begin(), lengths.end());
}

// One piece stands for each member's.
template <typename Piece>
std::vector<Piece> for_each_member(const std::vector<Piece>& pieces, int members) {
  return pieces.size() == 1 ? std::vector<Piece>(members, pieces.front()) : pieces;
}

// Every such backward is one exchange: each member is sent the gradient of what came from it.
at::Tensor sent_back(const GroupSpec& spec, const std::vector<at::Tensor>& of_outputs,
                     const Lengths& inputs) {
  const int members = current_size_of(spec);
  const std::vector<at::Tensor> pieces = for_each_member(of_outputs, members);
  Lengths sent = lengths_of(pieces);
  Lengths received = for_each_member(inputs, members);
  at::Tensor outgoing = at::cat(pieces);
  at::Tensor incoming = outgoing.new_empty({total_of(received)});
  const Group group = spec.members.empty() ? world_group() : group_of(spec.members);
  // Its new name, all_to_all_single, is not in every supported PyTorch.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  group->alltoall_base(incoming, outgoing, received, sent)->wait();
#pragma GCC diagnostic pop
  return inputs.size() == 1 ? incoming.view({members, inputs.front()}).sum(0) : incoming;
}

}  // namespace

bool carries_gradient(const at::Tensor& tensor) {
  if (!tensor.requires_grad()) return false;
  const auto* view = torch::autograd::impl::get_view_autograd_meta(tensor);
  return view == nullptr || !view->has_bw_view() ||
         view->get_creation_meta() != torch::autograd::CreationMeta::NO_GRAD_MODE;
}

at::Tensor reduced_along(const std::string& axis, const at::Tensor& tensor, c10d::ReduceOp op) {
  const RankContext& context = RankContext::current();
  std::vector<at::Tensor> buffer{tensor.detach().clone(at::MemoryFormat::Contiguous)};
  c10d::AllreduceOptions options;
  options.reduceOp = std::move(op);
  group_of(ranks_along(context.mesh, {axis}, context.rank))->allreduce(buffer, options)->wait();
  return buffer.front();
}

at::Tensor with_values(const at::Tensor& route, const at::Tensor& values) {
  const at::AutoGradMode records(true);
  at::Tensor both = route.clone(at::MemoryFormat::Contiguous);
  const at::NoGradGuard unseen;
  return both.copy_(values);
}

at::Tensor with_changed_gradient(const at::Tensor& tensor,
                                 std::function<at::Tensor(const at::Tensor&)> change) {
  at::Tensor same = tensor.clone();
  if (!same.requires_grad()) return same;
  same.register_hook([change = std::move(change)](const at::Tensor& gradient) {
    const c10::impl::ExcludeDispatchKeyGuard not_the_subjects(kInstrumentKey);
    return gradient.defined() ? change(gradient) : gradient;
  });
  return same;
}

bool has_known_backward(const Call& call) {
  using enum Operation;
  if (call.inputs.empty() || !call.inputs.front().is_floating_point()) return false;
  if (has_item(std::array{all_reduce, reduce_scatter, reduce_scatter_tensor}, call.operation)) {
    return call.reduce_op == c10d::ReduceOp::SUM || call.reduce_op == c10d::ReduceOp::AVG;
  }
  return has_item(std::array{all_gather, all_gather_into_tensor, all_to_all, all_to_all_single},
                  call.operation);
}

std::vector<at::Tensor> routes_through(const Call& call, const std::vector<at::Tensor>& inputs,
                                       bool keeps_own) {
  const Lengths in = lengths_of(inputs);
  const Lengths out = lengths_of(call.outputs);
  const std::int64_t first_output = total_of(in);
  const bool averages = is_reduction(call.operation) && call.reduce_op == c10d::ReduceOp::AVG;
  const int divisor = averages ? current_size_of(*call.group) : 1;

  // Inputs and outputs lie in one tensor, whose hook moves the gradient from these to those.
  std::vector<at::Tensor> parts;
  parts.reserve(inputs.size() + 1);
  for (const at::Tensor& input : inputs) parts.push_back(input.reshape(-1));
  parts.push_back(at::zeros({total_of(out)}, call.inputs.front().options()));
  const at::Tensor both = with_changed_gradient(
      at::cat(parts), [=, group = call.group, own = call.group_rank](const at::Tensor& gradient) {
        const at::Tensor of_outputs = gradient.slice(0, first_output);
        const std::vector<at::Tensor> each = of_outputs.split_with_sizes(out);
        const at::Tensor of_inputs =
            keeps_own ? each.at(each.size() == 1 ? 0 : own) : sent_back(*group, each, in);
        return at::cat({of_inputs / divisor, at::zeros_like(of_outputs)});
      });
  return both.slice(0, first_output).split_with_sizes(out);
}

}  // namespace rankcheck
