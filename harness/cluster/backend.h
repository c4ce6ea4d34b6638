#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace rankcheck {

class Carrier;

// One process's place among a cluster's ranks.
struct RankPosition {
  int rank = 0;
  int size = 1;
  int local_rank = 0;    // Among those on its machine.
  bool loopback = true;  // All ranks are on this machine.
  bool shares_gpus = false;
  std::string address;     // Of this machine, on the way to the supervisor.
  std::string store_host;  // Of the c10d store that rank 0 serves.
  int store_port = 0;
};

// What `--backend` can name, beside the simulator.
struct RealBackend {
  std::string name;
  bool starts_through_mpi = false;  // A cluster of its own is started by mpirun, and not by fork.
  bool needs_mpi_world = false;     // Its ranks must be those of MPI_COMM_WORLD.
  bool needs_gpus = false;
  std::function<std::shared_ptr<Carrier>(const RankPosition&)> connect;
};

// Returns true, so that it can initialise a static.
bool register_backend(RealBackend backend);
// Those that this build has.
const std::map<std::string, RealBackend>& registered_backends();

// What the MPI plugin can do. Its members are empty until that is loaded.
struct MpiSupport {
  std::string mpirun;
  // Initialises MPI, and gives every rank the text of rank 0.
  std::function<std::string(std::string)> broadcast;
  std::function<void()> finalise;
};

MpiSupport& mpi_support();

}  // namespace rankcheck
