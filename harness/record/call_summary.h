#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include "rankcheck/source_place.h"

namespace rankcheck {

// Calls to a backend, without their numbers.

enum class Operation : std::uint8_t {
  all_reduce,
  broadcast,
  reduce,
  all_gather,
  all_gather_into_tensor,
  gather,
  scatter,
  reduce_scatter,
  reduce_scatter_tensor,
  all_to_all,
  all_to_all_single,
  barrier,
  send,
  recv,
};

std::string name_of(Operation operation);
bool is_rooted(Operation operation);
bool is_reduction(Operation operation);
bool is_point_to_point(Operation operation);

// Where a call was made. A place that is not known has no file.
struct CallOrigin {
  SourcePlace place;        // The innermost line of the user's code.
  SourcePlace called_from;  // The subject's own line, if that is another.
  bool in_backward = false;
  bool by_training_loop = false;  // Once the subject has returned, to average its gradients.
};

struct BufferSummary {
  std::vector<std::int64_t> shape;
  std::string dtype;
  std::vector<std::int64_t> strides;  // Empty if it is contiguous.
};

struct CallSummary {
  Operation operation = Operation::barrier;
  std::optional<BufferSummary> buffer;
  std::string reduction;
  std::optional<int> peer;  // The root, destination or source, as a rank of the world.
  int tag = 0;
  std::vector<int> members;  // Empty for the world.
  CallOrigin origin;
};

// A call that runs here, but not on every backend.
struct CallWarning {
  std::string problem;
  Operation operation = Operation::barrier;
  CallOrigin origin;
};

// The last calls of one rank.
struct RankCalls {
  struct Entry {
    int ordinal = 0;  // From 1.
    CallSummary call;
    bool stuck = false;
  };

  bool finished = false;
  std::vector<Entry> calls;
};

// Adds it, unless the list has the same problem at the same place.
void add_warning(std::vector<CallWarning>& warnings, const CallWarning& warning);

}  // namespace rankcheck
