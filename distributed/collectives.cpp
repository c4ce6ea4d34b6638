#include "distributed/collectives.h"

#include <algorithm>
#include <numeric>

namespace rankcheck::distributed {
namespace {

std::vector<std::int64_t> shape_with_rows(const at::Tensor& model, std::int64_t rows) {
  std::vector<std::int64_t> shape = model.sizes().vec();
  shape.front() = rows;
  return shape;
}

}  // namespace

std::int64_t Shards::offset() const {
  return std::accumulate(rows.begin(), rows.begin() + rank(), std::int64_t{0});
}

std::int64_t Shards::total() const {
  return std::accumulate(rows.begin(), rows.end(), std::int64_t{0});
}

Shards Shards::times(std::int64_t factor) const {
  Shards scaled = *this;
  for (std::int64_t& count : scaled.rows) count *= factor;
  return scaled;
}

Shards exchange_row_counts(const Group& group, std::int64_t own_rows, at::Device device) {
  const at::Tensor counts =
      stack_over_ranks(group, at::scalar_tensor(own_rows, at::device(device).dtype(at::kLong)))
          .cpu();
  const auto* first = counts.data_ptr<std::int64_t>();
  return {.group = group, .rows = {first, first + counts.numel()}, .device = device};
}

at::Tensor sum_over_ranks(const Group& group, const at::Tensor& tensor) {
  const CallSite site;
  Tensors buffer{tensor.detach().clone(at::MemoryFormat::Contiguous)};
  group->allreduce(buffer)->wait();
  return buffer.front();
}

at::Tensor sum_and_scatter(const Group& group, Tensors piece_for_each_rank) {
  const CallSite site;
  Tensors own{at::empty_like(piece_for_each_rank[group->getRank()], at::MemoryFormat::Contiguous)};
  std::vector<Tensors> pieces{std::move(piece_for_each_rank)};
  group->reduce_scatter(own, pieces)->wait();
  return own.front();
}

at::Tensor stack_over_ranks(const Group& group, const at::Tensor& tensor) {
  const CallSite site;
  Tensors own{tensor.detach().contiguous().unsqueeze(0)};
  const at::Tensor stack = tensor.new_empty(shape_with_rows(own.front(), group->getSize()));
  std::vector<Tensors> pieces{stack.split(1)};
  group->allgather(pieces, own)->wait();
  return stack;
}

at::Tensor concatenate_over_ranks(const at::Tensor& own_rows, const Shards& shards) {
  return without_padding(stack_over_ranks(shards.group, padded(own_rows, shards)), shards);
}

at::Tensor pass_round_ring(const Group& group, const at::Tensor& sent, int distance,
                           std::int64_t rows) {
  const CallSite site;
  const int ranks = group->getSize();
  Tensors outgoing{sent.detach().contiguous()};
  Tensors incoming{sent.new_empty(shape_with_rows(sent, rows))};
  // Both are posted before either is waited for, or every rank would block in its send. NCCL would
  // still run them one after the other, unless they are one batch.
  const at::DeviceType device = sent.device().type();
  const bool batches = group->getBackend(device)->supportsCoalescing();
  if (batches) group->startCoalescing(device);
  const auto send = group->send(outgoing, (group->getRank() + ranks + distance) % ranks, 0);
  const auto receive = group->recv(incoming, (group->getRank() + ranks - distance) % ranks, 0);
  if (batches) {
    group->endCoalescing(device)->wait();
  } else {
    send->wait();
    receive->wait();
  }
  return incoming.front();
}

at::Tensor padded(const at::Tensor& own_rows, const Shards& shards) {
  const std::int64_t missing = std::ranges::max(shards.rows) - shards.own();
  return missing == 0 ? own_rows
                      : at::cat({own_rows, own_rows.new_zeros(shape_with_rows(own_rows, missing))});
}

at::Tensor without_padding(const at::Tensor& stack, const Shards& shards) {
  if (shards.total() == stack.size(0) * stack.size(1)) return stack.flatten(0, 1);
  Tensors pieces = stack.unbind();
  for (std::size_t rank = 0; rank < pieces.size(); ++rank) {
    pieces[rank] = pieces[rank].narrow(0, 0, shards.rows[rank]);
  }
  return at::cat(pieces);
}

}  // namespace rankcheck::distributed
