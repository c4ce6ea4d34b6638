#include <ATen/Context.h>
#include <c10/cuda/CUDAFunctions.h>
#include <fmt/format.h>

#include <cstdlib>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "harness/cluster/carrier.h"

namespace rankcheck {
namespace {

// NCCL refuses two ranks on one GPU, unless it takes them to be on different machines.
void pose_as_own_machine(const Seat& seat) {
  setenv("NCCL_HOSTID", fmt::format("rankcheck-{}", seat.rank).c_str(), 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_P2P_DISABLE", "1", 1);
  setenv("NCCL_SHM_DISABLE", "1", 1);
}

std::shared_ptr<Carrier> connect(const Seat& seat) {
  if (seat.loopback) setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  if (seat.shares_gpus) pose_as_own_machine(seat);
  c10::cuda::set_device(
      static_cast<c10::DeviceIndex>(seat.local_rank % c10::cuda::device_count_ensure_non_zero()));
  return make_c10d_carrier(seat,
                           [](const c10::intrusive_ptr<c10d::Store>& store, int rank, int size) {
                             return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size);
                           });
}

const bool kRegistered = register_backend(
    {.name = "nccl", .starts_through_mpi = true, .needs_gpus = true, .connect = connect});

}  // namespace
}  // namespace rankcheck
