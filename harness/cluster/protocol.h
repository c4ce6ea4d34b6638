#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include "harness/calls/call.h"
#include "harness/record/serial.h"
#include "harness/world/play.h"

namespace rankcheck {

// The messages between a worker and the ranks of a cluster. Only one rank computes at a time; all
// others wait for an order.

// All of a call but its numbers.
struct CallOutline {
  struct Buffer {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
    at::ScalarType type = at::kDouble;
  };

  Operation operation = Operation::barrier;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::optional<Buffer> whole_input;
  std::optional<Buffer> whole_output;
  int peer = 0;
  int tag = 0;
  c10d::ReduceOp::RedOpType reduce_op = c10d::ReduceOp::SUM;
  GroupSpec group;
  int group_rank = 0;
  int step = 0;
  CallOrigin origin;
};

CallOutline outline_of(const Call& call);
// Its buffers have the same shapes, strides and dtypes.
Call call_like(const CallOutline& outline);

// From a rank that has just connected, and the reply once all have.
struct Hello {
  int rank = 0;
  int process = 0;
  int store_port = 0;  // Rank 0's.
};
struct Welcome {
  int store_port = 0;
};

// Play this rank of a case. It ends with the rank's RankReport.
struct Play {
  std::string subject;
  std::string target;
  Case test_case;
  Batch batch;
  RunOptions options;
};
// To a Post or an Await.
struct Answer {
  bool finished = false;
  int source = kAnySource;
  std::optional<std::string> stop;  // Give up, with this exception.
};
// The other orders can come at any time, and get an Ack.
struct Ping {};  // It shows who is frozen before anyone waits for that rank.
struct OpenGroup {
  std::vector<int> members;
};
struct CloseGroups {};
struct Carry {
  std::vector<int> members;
  std::vector<std::pair<int, int>> ids_and_peers;
};
using Order = std::variant<Play, Answer, Ping, OpenGroup, CloseGroups, Carry>;

struct Post {
  CallOutline call;
};
struct Await {
  int id = 0;
  bool blocks = true;  // Otherwise it is a poll.
};
struct Ack {
  std::optional<std::string> error;
  int open_groups = 0;
};
using RankMessage = std::variant<Post, Await, RankReport, Ack>;

RANKCHECK_MESSAGE(Batch::StepInputs, inputs, upstream)
RANKCHECK_MESSAGE(Batch, steps, parameters, buffers)

RANKCHECK_MESSAGE(RankReport, record, ops, failure, misuse, calls, waits_in_backward)
RANKCHECK_MESSAGE(GroupSpec, name, members)
RANKCHECK_MESSAGE(CallOutline::Buffer, shape, strides, type)
RANKCHECK_MESSAGE(CallOutline, operation, inputs, outputs, whole_input, whole_output, peer, tag,
                  reduce_op, group, group_rank, step, origin)
RANKCHECK_MESSAGE(Hello, rank, process, store_port)
RANKCHECK_MESSAGE(Welcome, store_port)
RANKCHECK_MESSAGE(Play, subject, target, test_case, batch, options)
RANKCHECK_MESSAGE(Answer, finished, source, stop)
RANKCHECK_MESSAGE(OpenGroup, members)
RANKCHECK_MESSAGE(Carry, members, ids_and_peers)
RANKCHECK_MESSAGE(Post, call)
RANKCHECK_MESSAGE(Await, id, blocks)
RANKCHECK_MESSAGE(Ack, error, open_groups)

}  // namespace rankcheck
