#include <ATen/Context.h>
#include <c10/cuda/CUDAFunctions.h>
#include <fmt/format.h>

#include <cstdlib>

#include "harness/cluster/carrier.h"

// PyTorch 2.16 has only its second NCCL backend.
#if __has_include(<torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>)
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
using NcclBackend = c10d::ProcessGroupNCCL;
#else
#include <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>
using NcclBackend = c10d::nccl2::ProcessGroupNCCL;
#endif

namespace rankcheck {
namespace {

// NCCL refuses two ranks on one GPU, unless it takes them to be on different machines.
void pose_as_own_machine(const RankPosition& position) {
  setenv("NCCL_HOSTID", fmt::format("rankcheck-{}", position.rank).c_str(), 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_P2P_DISABLE", "1", 1);
  setenv("NCCL_SHM_DISABLE", "1", 1);
}

std::shared_ptr<Carrier> connect(const RankPosition& position) {
  if (position.loopback) setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  if (position.shares_gpus) pose_as_own_machine(position);
  const auto gpu = static_cast<c10::DeviceIndex>(position.local_rank %
                                                 c10::cuda::device_count_ensure_non_zero());
  c10::cuda::set_device(gpu);
  const auto make_backend = [gpu](const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                  int size) {
    const at::Device device(at::kCUDA, gpu);
    const c10::intrusive_ptr<c10d::Backend> backend =
        c10::make_intrusive<NcclBackend>(store, rank, size);
    backend->setBoundDeviceId(device);
    // Now, while all members are here and no time limit runs, and not within the first call.
    backend->eagerConnectSingleDevice(device);
    return backend;
  };
  return make_c10d_carrier(position.rank, connect_to_store(position), make_backend,
                           /*batches_messages=*/true);
}

// Each communicator holds buffers on the GPU, which several ranks may share.
const bool kRegistered =
    register_backend({.name = "nccl", .needs_gpus = true, .most_groups = 16, .connect = connect});

}  // namespace
}  // namespace rankcheck
