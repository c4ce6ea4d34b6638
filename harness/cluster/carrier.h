#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "harness/cluster/backend.h"
#include "harness/calls/call.h"

namespace rankcheck {

using Members = std::vector<int>;  // Ranks of the cluster, in the group's order.

// Moves the data of calls that are known to agree, on a real backend.
class Carrier {
 public:
  virtual ~Carrier() = default;

  // All members call this together, and may do so again.
  virtual void open_group(const Members& members) = 0;
  // The rank's part in one meeting: one call, or a send and its recv if it sends to itself.
  // Returns when the outputs hold the results.
  virtual void carry(const Members& members, std::span<const Call> calls) = 0;
};

using C10dFactory = std::function<c10::intrusive_ptr<c10d::Backend>(
    const c10::intrusive_ptr<c10d::Store>&, int rank, int size)>;

// Hands each call, as the subject made it, to one of PyTorch's own backends.
std::shared_ptr<Carrier> make_c10d_carrier(const RankPosition& position, C10dFactory make_backend);

}  // namespace rankcheck
