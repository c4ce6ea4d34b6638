#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>
#include "cli/command.h"
#include "harness/cluster/launch.h"

namespace rankcheck {

// On the simulator, each process that mpirun, srun or torchrun starts takes a shard. They meet, and
// hand in their reports, in a folder under --out. The first process leads, and merges them.
//
// A launcher's variables prove nothing, since a shell or a parent may have left them behind. So a
// process takes a shard only once the leader has seen every process alive.
class LaunchedShards {
 public:
  // Sets the invocation's shard, seed and peers. If the others do not come, it says so and leaves
  // all of the work to this process.
  static void meet(const Launch& launch, const std::vector<std::string>& arguments,
                   Invocation& invocation);

  LaunchedShards(std::filesystem::path folder, Shard shard, std::vector<std::string> tokens);
  // The leader's lets the others go.
  ~LaunchedShards();
  LaunchedShards(const LaunchedShards&) = delete;
  LaunchedShards& operator=(const LaunchedShards&) = delete;

  [[nodiscard]] bool leads() const { return shard_.index == 0; }

  // Returns once the leader is done, since a launcher ends all processes when one fails.
  void hand_in(const Report& report) const;
  // Waits for the others' reports. One that does not come is a missing shard.
  [[nodiscard]] Report collect(const Report& own) const;

 private:
  [[nodiscard]] std::filesystem::path report_path(int index) const;
  [[nodiscard]] Seconds patience() const;

  std::filesystem::path folder_;
  Shard shard_;
  std::vector<std::string> tokens_;  // By index. Each process draws its own, so none is stale.
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

}  // namespace rankcheck
