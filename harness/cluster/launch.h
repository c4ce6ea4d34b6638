#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rankcheck {

// Where ranks find their supervisor, and the word that lets them in.
struct Invitation {
  std::string host;
  int port = 0;
  std::string token;

  [[nodiscard]] std::string text() const;
  static Invitation from_text(const std::string& text);
};

// The variable that holds an Invitation in ranks that rankcheck has mpirun start.
inline constexpr const char* kInvitationVariable = "RANKCHECK_INVITATION";

// This process's place in the job of mpirun, srun or torchrun.
struct Launch {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  bool has_mpi_world = false;
  bool has_own_gpus = false;  // The launcher shows each rank only its own, as srun can.
  bool names_a_job = false;   // Beside the rank and the size, which people also set by hand.

  // Whether ranks of this machine would meet on one GPU, given how many each of them sees.
  [[nodiscard]] bool lacks_gpus(int visible) const { return !has_own_gpus && local_size > visible; }

  // An address of rank 0's machine that every rank can reach. For use on that machine.
  [[nodiscard]] std::string host() const;
};

// Empty if no launcher's variables are set. They may also be left over from another process.
std::optional<Launch> find_launch();

// Gives every process of the job the invitation of rank 0. With `use_mpi`, or if there is no other
// way, through MPI, which it initialises.
Invitation share_invitation(const Launch& launch, const Invitation& own, bool use_mpi);

}  // namespace rankcheck
