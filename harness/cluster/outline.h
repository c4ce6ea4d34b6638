#pragma once

#include <optional>
#include <vector>

#include "harness/calls/call.h"
#include "harness/record/serial.h"

namespace rankcheck {

// A call, as it goes to another process.
struct CallOutline {
  struct Buffer {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
    at::ScalarType type = at::kDouble;
    std::optional<std::int64_t> offset;  // For a piece, from the start of its whole.
  };

  Call plain;  // Without its tensors, group and reduction.
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::optional<Buffer> whole_input;
  std::optional<Buffer> whole_output;
  bool is_in_place = false;
  c10d::ReduceOp::RedOpType reduce_op = c10d::ReduceOp::SUM;
  double premultiplier = 1;
  GroupSpec group;
  std::vector<Packed> numbers;  // Of the inputs, if they go too.
};

CallOutline outline_of(const Call& call, bool with_numbers = false);

// Its buffers have the same shapes, strides and dtypes, and any numbers that came with it.
Call call_like(const CallOutline& outline, at::Device device = at::kCPU);

// In row-major order.
std::vector<Packed> numbers_of(const std::vector<at::Tensor>& tensors);
void fill(const std::vector<at::Tensor>& tensors, const std::vector<Packed>& numbers);

RANKCHECK_MESSAGE(GroupSpec, name, members, backend)
RANKCHECK_MESSAGE(Rules, nccl, gloo, are_binding)
RANKCHECK_MESSAGE(Call, operation, peer, tag, group_rank, rules, batch, coalesced, has_host_tensor,
                  is_monitored, step, origin)
RANKCHECK_MESSAGE(CallOutline::Buffer, shape, strides, type, offset)
RANKCHECK_MESSAGE(CallOutline, plain, inputs, outputs, whole_input, whole_output, is_in_place,
                  reduce_op, premultiplier, group, numbers)

}  // namespace rankcheck
