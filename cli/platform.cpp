#include "cli/platform.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/base/plugin.h"
#include "harness/base/text.h"
#include "harness/cluster/cluster.h"
#include "harness/tensors/gpu.h"

namespace rankcheck {
namespace {

// Each real rank is a process with PyTorch in it.
constexpr int kMostOwnRanks = 64;

const RealBackend& find_backend(const Invocation& invocation) {
  const std::string& name = invocation.backend;
  // LibTorch's packages have Gloo but not its headers, so Python provides it.
  if (name == "gloo") invocation.python.require("--backend gloo");
  const std::optional<Launch> launch = find_launch();
  const bool may_use_mpi = name == "mpi" || (launch && launch->has_mpi_world);
  if (may_use_mpi && has_plugin("mpi")) load_plugin("mpi");
  if (registered_backends().contains(name)) return registered_backends().at(name);
  static const std::map<std::string, std::string> lacks{
      {"mpi", "this build has no MPI; install Open MPI, and build again"},
      {"nccl",
       "this build has no NCCL, which needs the CUDA headers; set RANKCHECK_PYTHON to a Python "
       "with a CUDA PyTorch"}};
  throw UsageError(
      fmt::format("--backend {}: {}", name,
                  lacks.contains(name) ? lacks.at(name) : "write sim, mpi, gloo or nccl"));
}

void check_launch(const RealBackend& backend) {
  const std::optional<Launch> launch = find_launch();
  if (launch && backend.needs_mpi_world && !launch->has_mpi_world) {
    throw UsageError(
        "--backend mpi cannot join torchrun's ranks; use mpirun, or no launcher at all");
  }
}

}  // namespace

Platform::Platform(const Invocation& invocation)
    : invocation_(invocation),
      like_(likeness_of(invocation.settings.like)),
      on_gpu_(invocation.device == "cuda") {
  if (!invocation.device.empty() && invocation.device != "cpu" && !on_gpu_) {
    throw UsageError(
        fmt::format("--device: there is no device '{}'; write cpu or cuda", invocation.device));
  }
  if (invocation.backend != kSimulator) {
    const RealBackend& backend = find_backend(invocation);
    check_launch(backend);
    if (backend.needs_gpus && invocation.device == "cpu") {
      throw UsageError(
          fmt::format("--backend {} runs on GPUs only; remove --device cpu", backend.name));
    }
    on_gpu_ = on_gpu_ || backend.needs_gpus;
    if (like_.why != Likeness::Why::chosen) like_ = {backend.name, Likeness::Why::real};
  }
  gpus_ = on_gpu_ ? count_gpus() : 0;
  if (on_gpu_ && gpus_ == 0) {
    throw UsageError(
        is_built_with_cuda()
            ? "a GPU is needed, and CUDA finds none; check the driver and CUDA_VISIBLE_DEVICES"
            : "--device cuda: this build's PyTorch has no CUDA; set RANKCHECK_PYTHON to a Python "
              "with one that has");
  }
}

int Platform::choose_size(const std::vector<Plan*>& plans, int stored_size) const {
  const std::optional<Launch> launch = find_launch();
  int most = launch ? launch->size : kMostOwnRanks;
  std::string limit =
      launch ? fmt::format("the launcher started {}", most) : fmt::format("the limit is {}", most);
  if (find_backend(invocation_).needs_gpus && !invocation_.share_gpus) {
    if (launch && launch->lacks_gpus(gpus_)) {
      throw UsageError(fmt::format("{} on this machine have {}; start fewer, or add --share-gpus",
                                   counted(launch->local_size, "rank"), counted(gpus_, "GPU")));
    }
    if (!launch) {
      most = gpus_;
      limit = fmt::format("each needs one of {}; see --share-gpus", counted(gpus_, "GPU"));
    }
  }
  int wanted = 1;
  const bool asked = !invocation_.settings.ranges.world_sizes.empty();
  for (const Plan* plan : plans) {
    const std::span<const int> sizes = plan->space.usual_world_sizes();
    const int needed = std::max(stored_size, asked ? sizes.back() : sizes.front());
    if (needed > most) {
      throw UsageError(fmt::format("{} needs {}, and {}", plan->subject.name,
                                   counted(needed, "real rank"), limit));
    }
    wanted = std::max(wanted, stored_size > 0 ? needed : sizes.back());
  }
  return launch ? most : std::min(wanted, most);
}

void Platform::host(const std::vector<Plan*>& plans, int stored_size) {
  for (Plan* plan : plans) {
    plan->on_gpu = on_gpu_;
    plan->like = like_;
  }
  if (invocation_.backend == kSimulator || plans.empty()) return;
  size_ = choose_size(plans, stored_size);
  std::vector<Plan> copies;
  copies.reserve(plans.size());
  for (const Plan* plan : plans) copies.push_back(*plan);
  world_ =
      std::make_unique<Cluster>(ClusterSettings{.backend = find_backend(invocation_),
                                                .size = size_,
                                                .launch = find_launch(),
                                                .share_gpus = invocation_.share_gpus,
                                                .show_output = invocation_.settings.show_output,
                                                .fork = invocation_.python.fork,
                                                .prepare_rank = invocation_.python.prepare_rank},
                                std::move(copies));
  for (Plan* plan : plans) {
    plan->real_world = world_.get();
    std::erase_if(plan->space.world_sizes, [&](int size) { return size > size_; });
  }
}

std::string Platform::describe() const {
  std::string ranks = world_ ? counted(size_, invocation_.backend + " rank") : "the simulator";
  if (like_.why == Likeness::Why::chosen) ranks += ", like " + like_.backend;
  return on_gpu_ ? ranks + ", with CUDA" : ranks;
}

}  // namespace rankcheck
