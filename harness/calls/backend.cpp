#include "harness/calls/backend.h"

#include <fmt/format.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <optional>
#include <utility>

#include "harness/calls/group.h"
#include "harness/calls/rank_context.h"
#include "harness/tensors/buffers.h"
#include "harness/tensors/tensors.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

using Tensors = std::vector<at::Tensor>;
using TensorLists = std::vector<Tensors>;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;

class RequestWork final : public c10d::Work {
 public:
  void add(std::shared_ptr<Request> request, const Tensors& results) {
    requests_.push_back(std::move(request));
    results_.insert(results_.end(), results.begin(), results.end());
  }

  bool wait(std::chrono::milliseconds /*timeout*/) override {
    if (in_backward()) ++RankContext::current().waits_in_backward;
    wait_for_all();
    return true;
  }

  bool isCompleted() override { return std::ranges::all_of(requests_, &Request::poll); }
  bool isSuccess() const override { return true; }
  int sourceRank() const override { return requests_.at(0)->source(); }
  Tensors result() override { return results_; }

  // Counts as waiting: DDP only ever asks for the future, and would block on it out of sight.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    wait_for_all();
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(results_);
    return future;
  }

 private:
  void wait_for_all() { std::ranges::for_each(requests_, &Request::wait); }

  std::vector<std::shared_ptr<Request>> requests_;
  Tensors results_;
};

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

// Between startCoalescing and endCoalescing, the work that collects the thread's calls.
thread_local c10::intrusive_ptr<RequestWork> coalesced;

class RoutedBackend final : public c10d::Backend {
 public:
  explicit RoutedBackend(std::shared_ptr<const GroupSpec> group)
      : Backend(0, 1), group_(std::move(group)) {}

  const std::string getBackendName() const override { return kBackendName; }
  void setTimeout(std::chrono::milliseconds /*timeout*/) override {}
  void startCoalescing() override { coalesced = c10::make_intrusive<RequestWork>(); }
  WorkPtr endCoalescing() override { return std::exchange(coalesced, {}); }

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
    call.step = context.step;
    call.origin = current_origin(context);
    if (!context.in_training_loop) ++context.calls;
    const std::shared_ptr<Request> request =
        context.instrument != nullptr ? context.instrument->post(std::move(call), context.transport)
                                      : context.transport.post(std::move(call));
    if (coalesced) coalesced->add(request, results);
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
