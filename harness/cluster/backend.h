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
  int local_rank = 0;  // Among those on its machine.
  int local_size = 1;
  bool loopback = true;  // All ranks are on this machine.
  bool shares_gpus = false;
  std::string address;     // Of this machine, on the way to the supervisor.
  std::string store_host;  // Of the c10d store that rank 0 serves.
  int store_port = 0;
};

// What `--backend` can name, beside the simulator.
struct RealBackend {
  std::string name;
  // Its ranks are those of MPI_COMM_WORLD, so mpirun starts them. Other backends' are forked.
  bool needs_mpi_world = false;
  bool needs_gpus = false;
  // Groups are kept from case to case. Past this many on one rank, all are closed.
  int most_groups = 64;
  std::function<std::shared_ptr<Carrier>(const RankPosition&)> connect;
};

// Returns true, so that it can initialise a static.
bool register_backend(RealBackend backend);
// Those that this build has.
const std::map<std::string, RealBackend>& registered_backends();

// What the MPI plugin can do. Its members are empty until that is loaded.
struct MpiSupport {
  // The command that starts this many ranks on this machine, and the variables that it needs unless
  // the user has set them.
  std::function<std::vector<std::string>(int ranks)> launch_command;
  std::map<std::string, std::string> launch_variables;
  // Initialises MPI, and gives every rank the text of rank 0.
  std::function<std::string(std::string)> broadcast;
  std::function<void()> finalise;
};

MpiSupport& mpi_support();

}  // namespace rankcheck
