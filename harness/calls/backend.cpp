#include "harness/calls/backend.h"

#include <fmt/format.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <optional>
#include <utility>

#include "harness/calls/backend_name.h"
#include "harness/calls/rank_context.h"
#include "harness/calls/run_setup.h"
#include "harness/calls/work.h"
#include "harness/tensors/buffers.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/errors.h"
#include "rankcheck/subject.h"

namespace rankcheck {
namespace {

using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;

CallOrigin current_origin(RankContext& context) {
  if (context.in_training_loop) return {.by_training_loop = true};
  CallOrigin origin;
  if (const CallSite* site = CallSite::innermost()) {
    origin.place = {.file = site->location().file_name(),
                    .line = static_cast<int>(site->location().line())};
  } else if (context.host != nullptr) {
    origin = context.host->origin();
  }
  origin.in_backward = in_backward();
  return origin;
}

template <typename Element>
const Element& only(const std::vector<Element>& list) {
  TORCH_CHECK(list.size() == 1, "expected one tensor for each rank, but got ", list.size());
  return list.front();
}

bool has_host_tensor(const Call& call, const RankContext& context) {
  const bool stands_in = context.host != nullptr && RunSetup::current().needs.stand_in;
  if (context.in_training_loop || (context.device.is_cpu() && !stands_in)) return false;
  const auto is_on_host = [&](const at::Tensor& tensor) {
    return context.device.is_cpu() ? context.host->is_on_host(tensor) : tensor.is_cpu();
  };
  return std::ranges::any_of(call.inputs, is_on_host) ||
         std::ranges::any_of(call.outputs, is_on_host);
}

// Adds all that follows from who makes the call, and when.
void place_call(Call& call, RankContext& context) {
  call.step = context.step;
  call.origin = current_origin(context);
  call.rules = rules_for(*call.group);
  call.batch = context.take_batch();
  Remarks& remarks = RunSetup::current().remarks;
  if (call.tag != 0) remarks.depends_on_backend = true;
  if (has_host_tensor(call, context)) {
    call.has_host_tensor = !takes_host_tensors(*call.group);
    // Real NCCL ranks can carry it only for a rank whose tensors they are sent.
    if (!call.has_host_tensor && !context.device.is_cpu()) remarks.wants_own_process = true;
  }
  if (context.in_training_loop) return;
  ++context.calls;
  ++context.calls_by_group[call.group->name];
}

class RoutedBackend final : public c10d::Backend {
 public:
  explicit RoutedBackend(std::shared_ptr<const GroupSpec> group)
      : Backend(0, 1), group_(std::move(group)) {}

  const std::string getBackendName() const override { return backend_name_for_c10d(*group_); }
  void setTimeout(std::chrono::milliseconds /*timeout*/) override {}

  // Python's batch_isend_irecv would then return one work, where Gloo's returns one for each call.
  bool supportsCoalescing() const override { return RankContext::current().host == nullptr; }

  void startCoalescing() override {
    RankContext& context = RankContext::current();
    context.coalesced = c10::make_intrusive<RequestWork>();
    context.begin_batch();
  }

  WorkPtr endCoalescing() override {
    RankContext& context = RankContext::current();
    context.end_batch();
    return std::exchange(context.coalesced, {});
  }

  void monitoredBarrier(const c10d::BarrierOptions& /*options*/, bool /*wait_for_all*/) override {
    post({.operation = Operation::barrier, .is_monitored = true})->wait();
  }

  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return post_each(tensors.size(), [&](std::size_t i) {
      return Call{.operation = Operation::all_reduce,
                  .inputs = {tensors[i]},
                  .outputs = {tensors[i]},
                  .reduce_op = options.reduceOp};
    });
  }

  WorkPtr allreduce_coalesced(Tensors& tensors,
                              const c10d::AllreduceCoalescedOptions& options) override {
    return allreduce(tensors, options);
  }

  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    Call call{.operation = Operation::broadcast, .peer = member(options.rootRank)};
    (is_root(call) ? call.inputs : call.outputs) = {only(tensors)};
    return post(std::move(call), tensors);
  }

  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    Call call{.operation = Operation::reduce,
              .inputs = {only(tensors)},
              .peer = member(options.rootRank),
              .reduce_op = options.reduceOp};
    if (is_root(call)) call.outputs = tensors;
    return post(std::move(call), tensors);
  }

  WorkPtr allgather(TensorLists& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& /*options*/) override {
    return post({.operation = Operation::all_gather,
                 .inputs = {only(inputs)},
                 .outputs = per_member(only(outputs))});
  }

  WorkPtr allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& /*options*/) override {
    return post_each(inputs.size(), [&](std::size_t i) {
      Tensors from_each;
      for (const Tensors& list : outputs) from_each.push_back(list.at(i));
      return Call{.operation = Operation::all_gather,
                  .inputs = {inputs[i]},
                  .outputs = per_member(from_each)};
    });
  }

  WorkPtr _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override {
    Tensors outputs{output};
    Tensors inputs{input};
    return allgather_into_tensor_coalesced(outputs, inputs, options);
  }

  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& /*options*/) override {
    return post_each(inputs.size(), [&](std::size_t i) {
      return Call{.operation = Operation::all_gather_into_tensor,
                  .inputs = {inputs[i]},
                  .outputs = equal_pieces(outputs.at(i)),
                  .whole_output = outputs[i]};
    });
  }

  WorkPtr gather(TensorLists& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override {
    Call call{
        .operation = Operation::gather, .inputs = {only(inputs)}, .peer = member(options.rootRank)};
    if (is_root(call)) call.outputs = per_member(only(outputs));
    return post(std::move(call));
  }

  WorkPtr scatter(Tensors& outputs, TensorLists& inputs,
                  const c10d::ScatterOptions& options) override {
    Call call{.operation = Operation::scatter,
              .outputs = {only(outputs)},
              .peer = member(options.rootRank)};
    if (is_root(call)) call.inputs = per_member(only(inputs));
    return post(std::move(call));
  }

  WorkPtr reduce_scatter(Tensors& outputs, TensorLists& inputs,
                         const c10d::ReduceScatterOptions& options) override {
    return post({.operation = Operation::reduce_scatter,
                 .inputs = per_member(only(inputs)),
                 .outputs = {only(outputs)},
                 .reduce_op = options.reduceOp});
  }

  WorkPtr _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override {
    Tensors outputs{output};
    Tensors inputs{input};
    return reduce_scatter_tensor_coalesced(outputs, inputs, options);
  }

  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override {
    return post_each(inputs.size(), [&](std::size_t i) {
      return Call{.operation = Operation::reduce_scatter_tensor,
                  .inputs = equal_pieces(inputs[i]),
                  .outputs = {outputs.at(i)},
                  .whole_input = inputs[i],
                  .reduce_op = options.reduceOp};
    });
  }

  WorkPtr alltoall(Tensors& outputs, Tensors& inputs,
                   const c10d::AllToAllOptions& /*options*/) override {
    return post({.operation = Operation::all_to_all,
                 .inputs = per_member(inputs),
                 .outputs = per_member(outputs)});
  }

  WorkPtr alltoall_base(at::Tensor& output, at::Tensor& input,
                        std::vector<std::int64_t>& output_rows,
                        std::vector<std::int64_t>& input_rows,
                        const c10d::AllToAllOptions& /*options*/) override {
    return post({.operation = Operation::all_to_all_single,
                 .inputs = pieces(input, input_rows),
                 .outputs = pieces(output, output_rows),
                 .whole_input = input,
                 .whole_output = output});
  }

  WorkPtr barrier(const c10d::BarrierOptions& /*options*/) override {
    return post({.operation = Operation::barrier});
  }

  WorkPtr send(Tensors& tensors, int destination, int tag) override {
    return post({.operation = Operation::send,
                 .inputs = {only(tensors)},
                 .peer = member(destination),
                 .tag = tag});
  }

  WorkPtr recv(Tensors& tensors, int source, int tag) override {
    return post({.operation = Operation::recv,
                 .outputs = {only(tensors)},
                 .peer = member(source),
                 .tag = tag});
  }

  WorkPtr recvAnysource(Tensors& tensors, int tag) override {
    return post(
        {.operation = Operation::recv, .outputs = {only(tensors)}, .peer = kAnySource, .tag = tag});
  }

 private:
  std::shared_ptr<const GroupSpec> group() const {
    const RankContext& context = RankContext::current();
    if (context.identity() != Identity::alone) return group_;
    return std::make_shared<const GroupSpec>(fmt::format("{} alone", context.rank),
                                             std::vector{context.rank});
  }

  int size() const { return current_size_of(*group()); }
  bool is_root(const Call& call) const { return call.peer == current_rank_in(*group()); }

  int member(std::int64_t rank) const {
    TORCH_CHECK(rank >= 0 && rank < size(), "there is no rank ", rank, " in a group of ", size());
    return static_cast<int>(rank);
  }

  Tensors per_member(const Tensors& list) const {
    TORCH_CHECK(std::ssize(list) == size(), "the list has ", list.size(),
                " tensors, but the group has ", size(), " ranks");
    return list;
  }

  Tensors equal_pieces(const at::Tensor& whole) const {
    const PlainOps plain;
    TORCH_CHECK(whole.numel() % size() == 0, "a buffer of shape ", whole.sizes(),
                " cannot be shared equally among ", size(), " ranks");
    const bool by_rows = whole.dim() > 0 && whole.size(0) % size() == 0;
    return split_rows(by_rows ? whole : whole.view(-1), size());
  }

  Tensors pieces(const at::Tensor& whole, const std::vector<std::int64_t>& rows) const {
    const PlainOps plain;
    if (!rows.empty()) return per_member(whole.split_with_sizes(rows));
    TORCH_CHECK(whole.size(0) % size() == 0, whole.size(0), " rows cannot be shared equally among ",
                size(), " ranks");
    return split_rows(whole, size());
  }

  void submit(Call call, const Tensors& results, RequestWork& work) const {
    RankContext& context = RankContext::current();
    if (std::ranges::any_of(call.inputs, &at::Tensor::is_sparse)) {
      throw UsageError("it hands a sparse tensor to a collective; only dense ones are supported");
    }
    call.group = group();
    call.group_rank = current_rank_in(*call.group);
    TORCH_CHECK(call.group_rank >= 0, "rank ", context.rank, " is not a member of this group");
    TORCH_CHECK(!context.destroyed_groups.contains(group_.get()), "this group has been destroyed");
    place_call(call, context);
    Transport& transport = context.detour != nullptr ? *context.detour : context.transport;
    const std::shared_ptr<Request> request =
        context.instrument != nullptr ? context.instrument->post(std::move(call), transport)
                                      : transport.post(std::move(call));
    if (context.coalesced) context.coalesced->add(request, results);
    work.add(request, results);
  }

  static Tensors results_of(const Call& call) {
    return call.whole_output.defined() ? Tensors{call.whole_output} : call.outputs;
  }

  WorkPtr post(Call call, const std::optional<Tensors>& results = {}) const {
    auto work = c10::make_intrusive<RequestWork>();
    const Tensors returned = results ? *results : results_of(call);
    submit(std::move(call), returned, *work);
    return work;
  }

  template <typename MakeCall>
  WorkPtr post_each(std::size_t count, const MakeCall& make_call) const {
    auto work = c10::make_intrusive<RequestWork>();
    for (std::size_t i = 0; i < count; ++i) {
      Call call = make_call(i);
      call.coalesced = static_cast<int>(count);
      const Tensors returned = results_of(call);
      submit(std::move(call), returned, *work);
    }
    return work;
  }

  std::shared_ptr<const GroupSpec> group_;
};

}  // namespace

c10::intrusive_ptr<c10d::Backend> make_backend(std::shared_ptr<const GroupSpec> group) {
  return c10::make_intrusive<RoutedBackend>(std::move(group));
}

int current_rank_in(const GroupSpec& group) {
  const int rank = RankContext::current().rank;
  if (group.members.empty()) return rank;
  const auto found = std::ranges::find(group.members, rank);
  return found == group.members.end() ? -1 : static_cast<int>(found - group.members.begin());
}

int current_size_of(const GroupSpec& group) {
  return group.members.empty() ? RankContext::current().world_size
                               : static_cast<int>(group.members.size());
}

}  // namespace rankcheck
