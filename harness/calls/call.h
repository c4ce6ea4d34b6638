#pragma once

#include <ATen/core/Tensor.h>
#include <torch/csrc/distributed/c10d/Types.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>
#include "harness/record/call_summary.h"

namespace rankcheck {

inline constexpr int kAnySource = -1;

// A process group, as one rank describes it.
struct GroupSpec {
  std::string name;
  std::vector<int> members;  // World ranks. Empty for the world itself, whatever its size.
  std::string backend;       // The one that it was asked for, if any.
};

// The real backends that a call is meant to work on.
struct Rules {
  bool nccl = true;
  bool gloo = true;
  bool are_binding = false;  // What they reject or may hang on is a finding, and no warning.
};

// One rank's request to a backend. All of c10d::Backend's methods come down to these.
struct Call {
  Operation operation = Operation::barrier;
  // What is read and what is written. A buffer that is used in place is in both. Operations that
  // exchange a piece with each member have one tensor for each, cut from the user's if need be.
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
  at::Tensor whole_input;   // What `inputs` were cut from, if they were.
  at::Tensor whole_output;  // Likewise.
  int peer = 0;             // The root, destination or source, as a rank of the group.
  int tag = 0;
  c10d::ReduceOp reduce_op;

  std::shared_ptr<const GroupSpec> group;
  int group_rank = 0;
  int id = 0;  // Among the calls of a real rank in one run.
  Rules rules;
  int batch = 0;                 // A rank's calls that are issued as one share a number above 0.
  int coalesced = 1;             // The tensors of the one request that this is part of.
  bool has_host_tensor = false;  // One that is on the CPU, although there is a GPU.
  bool is_monitored = false;     // For a barrier.
  int step = 0;
  CallOrigin origin;
};

BufferSummary summary_of(const at::Tensor& buffer);
CallSummary summary_of(const Call& call);
CallWarning warning_about(const Call& call, std::string_view problem);

// A call that has been made, and whose results may not have arrived.
class Request {
 public:
  virtual ~Request() = default;
  // When wait() returns, or poll() returns true, the outputs hold the results.
  virtual void wait() = 0;
  virtual bool poll() = 0;
  // For a finished recv: the sender's rank in the group.
  [[nodiscard]] virtual int source() const = 0;
};

// Carries the calls of the current thread's rank.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual std::shared_ptr<Request> post(Call call) = 0;
};

}  // namespace rankcheck
