#include "distributed/regions.h"

namespace rankcheck::distributed {
namespace {

at::Tensor gathered(const Group& group, const at::Tensor& piece) {
  return stack_over_ranks(group, piece).flatten(0, 1);
}

at::Tensor summed_and_scattered(const Group& group, const at::Tensor& part) {
  return sum_and_scatter(group, part.detach().contiguous().tensor_split(group->getSize()));
}

at::Tensor exchanged(const Group& group, const at::Tensor& rows, std::vector<std::int64_t> sent,
                     std::vector<std::int64_t> received) {
  const CallSite site;
  std::vector<std::int64_t> shape = rows.sizes().vec();
  shape.front() = std::reduce(received.begin(), received.end());
  at::Tensor outgoing = rows.detach().contiguous();
  at::Tensor incoming = outgoing.new_empty(shape);
  // Its new name, all_to_all_single, is not in every supported PyTorch.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  group->alltoall_base(incoming, outgoing, received, sent)->wait();
#pragma GCC diagnostic pop
  return incoming;
}

}  // namespace

at::Tensor copy_to_region(const Group& group, const at::Tensor& whole) {
  return with_backward(whole, whole,
                       [group](const at::Tensor& part) { return sum_over_ranks(group, part); });
}

at::Tensor sum_from_region(const Group& group, const at::Tensor& part) {
  return with_backward(part, sum_over_ranks(group, part), std::identity());
}

at::Tensor gather_to_region(const Group& group, const at::Tensor& piece) {
  return with_backward(piece, gathered(group, piece), [group](const at::Tensor& part) {
    return summed_and_scattered(group, part);
  });
}

at::Tensor scatter_from_region(const Group& group, const at::Tensor& part) {
  return with_backward(part, summed_and_scattered(group, part),
                       [group](const at::Tensor& piece) { return gathered(group, piece); });
}

at::Tensor exchange_rows(const Group& group, const at::Tensor& rows,
                         const std::vector<std::int64_t>& sent,
                         const std::vector<std::int64_t>& received) {
  return with_backward(
      rows, exchanged(group, rows, sent, received),
      [=](const at::Tensor& upstream) { return exchanged(group, upstream, received, sent); });
}

at::Tensor pass_to_next(const Group& group, const at::Tensor& tensor) {
  return with_backward(tensor, pass_round_ring(group, tensor, 1, tensor.size(0)),
                       [group](const at::Tensor& upstream) {
                         return pass_round_ring(group, upstream, -1, upstream.size(0));
                       });
}

at::Tensor largest_over_ranks(const Group& group, const at::Tensor& tensor) {
  const CallSite site;
  Tensors buffer{tensor.detach().clone(at::MemoryFormat::Contiguous)};
  group->allreduce(buffer, {.reduceOp = c10d::ReduceOp::MAX})->wait();
  return buffer.front();
}

}  // namespace rankcheck::distributed
