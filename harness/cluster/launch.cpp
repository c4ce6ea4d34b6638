#include "harness/cluster/launch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <sstream>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "harness/cluster/backend.h"
#include "harness/cluster/sockets.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<int> number_in(const char* name) {
  int number = 0;
  return std::istringstream(variable(name)) >> number ? std::optional(number) : std::nullopt;
}

// torchrun's agent serves a store at MASTER_PORT. Under any other launcher, rank 0 does.
std::string share_through_store(const Launch& launch, const std::string& own, int port) {
  const std::string host = variable("MASTER_ADDR");
  c10d::TCPStoreOptions options{.port = static_cast<std::uint16_t>(port), .waitWorkers = false};
  options.isServer = launch.rank == 0 && variable("TORCHELASTIC_USE_AGENT_STORE") != "True";
  if (options.isServer) options.masterListenFd = listen_on(host, port);
  // It lasts as long as the process, since other ranks may not have read it yet.
  static c10d::Store& store = *new c10d::TCPStore(host, options);
  const std::string key = "rankcheck/invitation/" + variable("TORCHELASTIC_RESTART_COUNT");
  if (launch.rank == 0) store.set(key, own);
  return store.get_to_str(key);
}

}  // namespace

std::string Invitation::text() const {
  return fmt::format("{} {} {}", host, port, token);
}

Invitation Invitation::from_text(const std::string& text) {
  Invitation invitation;
  std::istringstream(text) >> invitation.host >> invitation.port >> invitation.token;
  return invitation;
}

std::string Launch::host() const {
  if (std::string address = variable("MASTER_ADDR"); !address.empty() && local_size < size) {
    return address;
  }
  if (local_size == size) return "127.0.0.1";
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

std::optional<Launch> find_launch() {
  struct Launcher {
    const char* rank;
    const char* size;
    const char* local_rank;
    const char* local_size;
    const char* job;
    bool has_mpi_world;
  };
  // The innermost first: srun starts any of the others, and mpirun may start torchrun. A batch
  // script by itself is no step.
  constexpr Launcher kTorchrun{
      "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID", false};
  std::vector<Launcher> launchers{
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
       "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE", true},
      {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_FD", true},
      kTorchrun,
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE",
       "SLURM_STEP_ID", true}};
  // srun may set MPICH's rank and size too, but not the local ones.
  if (!number_in(launchers[1].local_size) && number_in(launchers.back().size)) {
    launchers.erase(launchers.begin() + 1);
  }
  // Wrappers copy mpirun's rank into RANK, so only its job shows that torchrun is the inner one.
  const bool is_own_rank = !variable(kInvitationVariable).empty();
  if (!variable(kTorchrun.job).empty() && !is_own_rank)
    launchers.insert(launchers.begin(), kTorchrun);
  for (const Launcher& launcher : launchers) {
    const std::optional<int> rank = number_in(launcher.rank);
    const int size = number_in(launcher.size).value_or(1);
    // A job of one, such as an interactive shell, has no ranks to offer.
    if (!rank || *rank < 0 || *rank >= size || (size == 1 && !is_own_rank)) continue;
    const bool binds_gpus = !variable("SLURM_GPUS_PER_TASK").empty() ||
                            !variable("SLURM_GPU_BIND").empty() ||
                            variable("SLURM_TRES_PER_TASK").find("gpu") != std::string::npos;
    return Launch{.rank = *rank,
                  .size = size,
                  .local_rank = number_in(launcher.local_rank).value_or(0),
                  .local_size = std::max(1, number_in(launcher.local_size).value_or(1)),
                  .has_mpi_world = launcher.has_mpi_world,
                  .has_own_gpus = binds_gpus && &launcher == &launchers.back(),
                  .names_a_job = !variable(launcher.job).empty()};
  }
  return std::nullopt;
}

Invitation share_invitation(const Launch& launch, const Invitation& own, bool use_mpi) {
  const std::optional<int> port = number_in("MASTER_PORT");
  if (!use_mpi && port && !variable("MASTER_ADDR").empty()) {
    return Invitation::from_text(share_through_store(launch, own.text(), *port));
  }
  if (!launch.has_mpi_world || !mpi_support().broadcast) {
    throw UsageError("the ranks cannot find each other; set MASTER_ADDR and MASTER_PORT");
  }
  return Invitation::from_text(mpi_support().broadcast(own.text()));
}

}  // namespace rankcheck
