#include "harness/mutation/inject/call_operators.h"

#include <algorithm>
#include <ranges>

#include <array>
#include "harness/base/text.h"
#include "harness/calls/backend.h"
#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"
#include "harness/case/precision.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

using Tensors = std::vector<at::Tensor>;
using IfChanged = std::optional<ChangedCall>;

class ChangedRequest final : public Request {
 public:
  ChangedRequest(std::shared_ptr<Request> posted, std::function<void()> when_done)
      : posted_(std::move(posted)), when_done_(std::move(when_done)) {}

  void wait() override {
    if (posted_) posted_->wait();
    const PlainOps plain;
    if (when_done_) std::exchange(when_done_, {})();
  }
  bool poll() override {
    if (posted_ && !posted_->poll()) return false;
    wait();
    return true;
  }
  [[nodiscard]] int source() const override { return posted_ ? posted_->source() : 0; }

 private:
  std::shared_ptr<Request> posted_;
  std::function<void()> when_done_;
};

int size_of(const Call& call) {
  return current_size_of(*call.group);
}

bool is_in_place(const Call& call) {
  return call.inputs.size() == 1 && call.outputs.size() == 1 &&
         call.inputs.front().is_same(call.outputs.front());
}

// Sends `replacement(input)` in place of each input, with the same strides.
template <typename Replacement>
ChangedCall sending(Call call, const Replacement& replacement) {
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    call.inputs[i] = at::empty_like(call.inputs[i]).copy_(replacement(i));
  }
  return {.call = std::move(call)};
}

bool sums_gradient_on_mesh(const Call& call) {
  return is_reduction(call.operation) && call.origin.in_backward &&
         !RankContext::current().test_case->axes.empty();
}

// Outputs are zeroed, since the subject may have left them uninitialised.
IfChanged drop(Call call, const CallHistory& /*history*/) {
  if (is_in_place(call) && size_of(call) == 1) return std::nullopt;
  return ChangedCall{.when_done = [call = std::move(call)] {
    for (const at::Tensor& output : call.outputs) {
      const auto holds_input = [&](const at::Tensor& input) { return input.is_set_to(output); };
      if (std::ranges::none_of(call.inputs, holds_input)) output.zero_();
    }
  }};
}

// For a call in place, that is the same as dropping it.
IfChanged own_only(Call call, const CallHistory& /*history*/) {
  if (size_of(call) == 1 || call.outputs.empty() || is_in_place(call)) return std::nullopt;
  if (is_reduction(call.operation)) {
    const at::Tensor own = call.inputs.at(call.group_rank).clone();
    const at::Tensor output = call.outputs.front();
    return ChangedCall{std::move(call), [=] { output.copy_(own.reshape(output.sizes())); }};
  }
  Tensors from_others = call.outputs;
  if (from_others.size() > 1) from_others.erase(from_others.begin() + call.group_rank);
  return ChangedCall{std::move(call),
                     [=] { std::ranges::for_each(from_others, &at::Tensor::zero_); }};
}

// Each rank keeps its own part of the gradient.
IfChanged no_sum_in_backward(Call call, const CallHistory& history) {
  if (!sums_gradient_on_mesh(call)) return std::nullopt;
  return is_in_place(call) ? drop(std::move(call), history) : own_only(std::move(call), history);
}

// The first axis whose ranks are others. Lists are as long as their group, so theirs must be too.
IfChanged wrong_axis(Call call, const CallHistory& /*history*/) {
  const RankContext& context = RankContext::current();
  if (context.mesh.size() < 2 || is_point_to_point(call.operation) || is_rooted(call.operation)) {
    return std::nullopt;
  }
  for (const auto& [axis, size] : context.mesh) {
    const GroupSpec& other = spec_of(group_of(ranks_along(context.mesh, {axis}, context.rank)));
    const bool is_same = size == size_of(call) && (size == 1 || size == context.world_size ||
                                                   other.members == call.group->members);
    if (is_same || (call.operation != Operation::all_reduce && size != size_of(call))) continue;
    call.group = std::make_shared<const GroupSpec>(other);
    call.group_rank = current_rank_in(other);
    return ChangedCall{.call = std::move(call)};
  }
  return std::nullopt;
}

CallOperator other_reduction(const std::string& name, c10d::ReduceOp::RedOpType from,
                             c10d::ReduceOp::RedOpType to) {
  return {name, [=](Call call, const CallHistory&) -> IfChanged {
            if (!is_reduction(call.operation) || call.reduce_op.op_ != from || size_of(call) == 1) {
              return std::nullopt;
            }
            call.reduce_op = to;
            return ChangedCall{.call = std::move(call)};
          }};
}

CallOperator reordering(const std::string& name, void (*reorder)(Tensors&)) {
  return {name, [reorder](Call call, const CallHistory&) -> IfChanged {
            Tensors& per_member = call.outputs.size() > 1 ? call.outputs : call.inputs;
            if (per_member.size() < 2) return std::nullopt;
            reorder(per_member);
            return ChangedCall{.call = std::move(call)};
          }};
}

IfChanged leave_out_last(Call call, const CallHistory& /*history*/) {
  if (call.inputs.empty() || size_of(call) == 1 || call.group_rank != size_of(call) - 1) {
    return std::nullopt;
  }
  const Tensors inputs = call.inputs;
  return sending(std::move(call), [&](std::size_t i) { return at::zeros_like(inputs[i]); });
}

// The root of a gather or a scatter holds a list that no other rank has.
IfChanged next_peer(Call call, const CallHistory& /*history*/) {
  const Operation operation = call.operation;
  const bool one_buffer = operation == Operation::broadcast || operation == Operation::reduce ||
                          operation == Operation::send || operation == Operation::recv;
  if (!one_buffer || size_of(call) == 1 || call.peer == kAnySource) return std::nullopt;
  call.peer = (call.peer + 1) % size_of(call);
  const Tensors buffer = call.inputs.empty() ? call.outputs : call.inputs;
  const bool is_root = call.peer == call.group_rank;
  if (operation == Operation::broadcast) {
    call.inputs = is_root ? buffer : Tensors();
    call.outputs = is_root ? Tensors() : buffer;
  }
  if (operation == Operation::reduce) call.outputs = is_root ? buffer : Tensors();
  return ChangedCall{.call = std::move(call)};
}

// Lists are filled up with zeros, so the subject gets the pieces of the world's first ranks.
IfChanged world_for_subgroup(Call call, const CallHistory& /*history*/) {
  const RankContext& context = RankContext::current();
  const int members = size_of(call);
  if (members == context.world_size || call.operation == Operation::gather ||
      call.operation == Operation::scatter) {
    return std::nullopt;
  }
  using enum Operation;
  const bool scatters =
      has_item(std::array{reduce_scatter, reduce_scatter_tensor, all_to_all, all_to_all_single},
               call.operation);
  const bool gathers =
      has_item(std::array{all_gather, all_gather_into_tensor, all_to_all, all_to_all_single},
               call.operation);
  for (int rank = members; rank < context.world_size; ++rank) {
    if (scatters) call.inputs.push_back(at::zeros_like(call.inputs.front()));
    if (gathers) call.outputs.push_back(at::zeros_like(call.outputs.front()));
  }
  call.group = std::make_shared<const GroupSpec>(GroupSpec{.name = kWorldName});
  call.group_rank = context.rank;
  if (call.operation == Operation::broadcast || call.operation == Operation::reduce) {
    call.peer = (call.peer + context.world_size - 1) % context.world_size;
    return next_peer(std::move(call), {});
  }
  return ChangedCall{.call = std::move(call)};
}

IfChanged previous_data(Call call, const CallHistory& history) {
  const Tensors* previous = history.latest_like(call);
  if (previous == nullptr || std::ranges::equal(*previous, call.inputs, &at::Tensor::equal)) {
    return std::nullopt;
  }
  return sending(std::move(call), [&](std::size_t i) { return (*previous)[i]; });
}

IfChanged through_half(Call call, const CallHistory& /*history*/) {
  const Tensors inputs = call.inputs;
  if (inputs.empty() || is_half(dtype_of(inputs[0].scalar_type()).value_or(Dtype::float16))) {
    return std::nullopt;
  }
  return sending(std::move(call), [&](std::size_t i) { return inputs[i].to(at::kHalf); });
}

}  // namespace

void CallHistory::add(const Call& call) {
  Tensors& copies = sent_.emplace_back(call.operation, Tensors()).second;
  for (const at::Tensor& input : call.inputs) copies.push_back(input.clone());
}

const Tensors* CallHistory::latest_like(const Call& call) const {
  const auto alike = [](const at::Tensor& a, const at::Tensor& b) {
    return a.sizes() == b.sizes() && a.scalar_type() == b.scalar_type();
  };
  for (auto each = sent_.rbegin(); each != sent_.rend(); ++each) {
    if (each->first == call.operation && std::ranges::equal(each->second, call.inputs, alike)) {
      return &each->second;
    }
  }
  return nullptr;
}

const std::vector<CallOperator>& call_operators() {
  static const std::vector<CallOperator> all{
      // Where these two would be no_sum_in_backward, that is their name.
      {"drop_call",
       [](Call call, const CallHistory& history) -> IfChanged {
         if (sums_gradient_on_mesh(call) && is_in_place(call)) return std::nullopt;
         return drop(std::move(call), history);
       }},
      {"own_only",
       [](Call call, const CallHistory& history) -> IfChanged {
         return sums_gradient_on_mesh(call) ? std::nullopt : own_only(std::move(call), history);
       }},
      {"no_sum_in_backward", no_sum_in_backward},
      {"wrong_axis", wrong_axis},
      other_reduction("average_for_sum", c10d::ReduceOp::SUM, c10d::ReduceOp::AVG),
      other_reduction("sum_for_average", c10d::ReduceOp::AVG, c10d::ReduceOp::SUM),
      reordering("rotate_ranks", [](Tensors& all) { std::ranges::rotate(all, all.begin() + 1); }),
      reordering("reverse_ranks", [](Tensors& all) { std::ranges::reverse(all); }),
      {"leave_out_peer", leave_out_last},
      {"wrong_peer", next_peer},
      {"world_for_subgroup", world_for_subgroup},
      {"previous_data", previous_data},
      {"through_half", through_half}};
  return all;
}

std::shared_ptr<Request> post_changed(ChangedCall changed, Transport& transport) {
  return std::make_shared<ChangedRequest>(
      changed.call ? transport.post(std::move(*changed.call)) : nullptr,
      std::move(changed.when_done));
}

}  // namespace rankcheck
