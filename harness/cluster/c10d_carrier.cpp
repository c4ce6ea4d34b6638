#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <utility>

#include "harness/cluster/carrier.h"

namespace rankcheck {
namespace {

using Tensors = std::vector<at::Tensor>;

std::vector<std::int64_t> rows_of_each(const Tensors& pieces) {
  std::vector<std::int64_t> rows;
  std::ranges::transform(pieces, std::back_inserter(rows),
                         [](const at::Tensor& piece) { return piece.size(0); });
  return rows;
}

// Only a root has the list of a gather or a scatter.
std::vector<Tensors> as_lists(const Tensors& list) {
  return list.empty() ? std::vector<Tensors>() : std::vector<Tensors>{list};
}

template <typename Options>
Options options_of(const Call& call) {
  Options options;
  if constexpr (requires { options.reduceOp; }) options.reduceOp = call.reduce_op;
  if constexpr (requires { options.rootRank; }) options.rootRank = call.peer;
  return options;
}

c10::intrusive_ptr<c10d::Work> issue(c10d::Backend& backend, Call call) {
  std::vector<Tensors> input_lists = as_lists(call.inputs);
  std::vector<Tensors> output_lists = as_lists(call.outputs);
  switch (call.operation) {
    case Operation::all_reduce:
      return backend.allreduce(call.inputs, options_of<c10d::AllreduceOptions>(call));
    case Operation::broadcast:
      return backend.broadcast(call.inputs.empty() ? call.outputs : call.inputs,
                               options_of<c10d::BroadcastOptions>(call));
    case Operation::reduce:
      return backend.reduce(call.inputs, options_of<c10d::ReduceOptions>(call));
    case Operation::all_gather:
      return backend.allgather(output_lists, call.inputs);
    case Operation::all_gather_into_tensor:
      return backend._allgather_base(call.whole_output, call.inputs.front());
    case Operation::gather:
      return backend.gather(output_lists, call.inputs, options_of<c10d::GatherOptions>(call));
    case Operation::scatter:
      return backend.scatter(call.outputs, input_lists, options_of<c10d::ScatterOptions>(call));
    case Operation::reduce_scatter:
      return backend.reduce_scatter(call.outputs, input_lists,
                                    options_of<c10d::ReduceScatterOptions>(call));
    case Operation::reduce_scatter_tensor:
      return backend._reduce_scatter_base(call.outputs.front(), call.whole_input,
                                          options_of<c10d::ReduceScatterOptions>(call));
    case Operation::all_to_all:
      return backend.alltoall(call.outputs, call.inputs);
    case Operation::all_to_all_single: {
      std::vector<std::int64_t> output_rows = rows_of_each(call.outputs);
      std::vector<std::int64_t> input_rows = rows_of_each(call.inputs);
      return backend.alltoall_base(call.whole_output, call.whole_input, output_rows, input_rows);
    }
    case Operation::send:
      return backend.send(call.inputs, call.peer, call.tag);
    case Operation::recv:
      return backend.recv(call.outputs, call.peer, call.tag);
    case Operation::barrier:
      break;
  }
  return backend.barrier();
}

class C10dCarrier final : public Carrier {
 public:
  C10dCarrier(int rank, c10::intrusive_ptr<c10d::Store> store, C10dFactory make_backend,
              bool batches_messages)
      : rank_(rank),
        store_(std::move(store)),
        make_backend_(std::move(make_backend)),
        batches_messages_(batches_messages) {}

  void open_group(const Members& members) override {
    if (groups_.contains(members)) return;
    groups_[members] = make_backend_(
        c10::make_intrusive<c10d::PrefixStore>(fmt::format("{} {}", closings_, members), store_),
        static_cast<int>(std::ranges::find(members, rank_) - members.begin()),
        static_cast<int>(members.size()));
  }

  [[nodiscard]] int open_groups() const override { return static_cast<int>(groups_.size()); }

  void close_groups() override {
    for (const auto& [members, backend] : std::exchange(groups_, {})) backend->shutdown();
    ++closings_;
  }

  Wait start(const Members& members, std::span<const Call> calls) override {
    c10d::Backend& backend = *groups_.at(members);
    const bool batched = batches_messages_ && is_point_to_point(calls.front().operation);
    std::vector<c10::intrusive_ptr<c10d::Work>> works;
    if (batched) backend.startCoalescing();
    try {
      for (const Call& call : calls) works.push_back(issue(backend, call));
    } catch (const c10::Error&) {
      // A batch that stayed open would swallow every later call.
      if (batched) backend.endCoalescing();
      throw;
    }
    if (batched) works = {backend.endCoalescing()};
    return [works] {
      for (const auto& work : works) {
        if (work) work->wait();
      }
    };
  }

 private:
  int rank_;
  c10::intrusive_ptr<c10d::Store> store_;
  C10dFactory make_backend_;
  bool batches_messages_;
  int closings_ = 0;  // A group that is opened anew must not find its old keys in the store.
  std::map<Members, c10::intrusive_ptr<c10d::Backend>> groups_;
};

}  // namespace

std::shared_ptr<Carrier> make_c10d_carrier(int rank, c10::intrusive_ptr<c10d::Store> store,
                                           C10dFactory make_backend, bool batches_messages) {
  return std::make_shared<C10dCarrier>(rank, std::move(store), std::move(make_backend),
                                       batches_messages);
}

c10::intrusive_ptr<c10d::Store> connect_to_store(const RankPosition& position) {
  return c10::make_intrusive<c10d::TCPStore>(
      position.store_host,
      c10d::TCPStoreOptions{.port = static_cast<std::uint16_t>(position.store_port),
                            .waitWorkers = false});
}

}  // namespace rankcheck
