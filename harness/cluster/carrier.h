#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "harness/calls/call.h"
#include "harness/cluster/backend.h"

namespace rankcheck {

using Members = std::vector<int>;  // Ranks of the cluster, in the group's order.

inline Members members_of(const Call& call, int world_size) {
  if (!call.group->members.empty()) return call.group->members;
  Members all(world_size);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

// Moves the data of calls that are known to agree, on a real backend.
class Carrier {
 public:
  virtual ~Carrier() = default;

  // All members call this together, and may do so again.
  virtual void open_group(const Members& members) = 0;
  [[nodiscard]] virtual int open_groups() const = 0;
  // All ranks call this together.
  virtual void close_groups() = 0;

  // Returns when the outputs hold the results. It is called once.
  using Wait = std::function<void()>;
  // Issues the calls as one batch. Their buffers must live until the wait.
  virtual Wait start(const Members& members, std::span<const Call> calls) = 0;

  void carry(const Members& members, std::span<const Call> calls) { start(members, calls)(); }
};

using C10dFactory = std::function<c10::intrusive_ptr<c10d::Backend>(
    const c10::intrusive_ptr<c10d::Store>&, int rank, int size)>;

// Hands each call, as the subject made it, to one of PyTorch's own backends. With
// `batches_messages`, sends and receives go as batch_isend_irecv issues them. NCCL needs that for a
// send to oneself, and would otherwise make a communicator for each pair of ranks.
std::shared_ptr<Carrier> make_c10d_carrier(int rank, c10::intrusive_ptr<c10d::Store> store,
                                           C10dFactory make_backend, bool batches_messages = false);

// A client of the store that rank 0 serves.
c10::intrusive_ptr<c10d::Store> connect_to_store(const RankPosition& position);

}  // namespace rankcheck
