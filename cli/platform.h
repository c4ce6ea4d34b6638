#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/command.h"
#include "harness/world/real_world.h"

namespace rankcheck {

// Each worker on a GPU has a CUDA context of its own, which costs seconds and memory, and they
// would only take turns there.
inline int default_jobs(const std::string& device, int cores) {
  return device == "cuda" ? 1 : cores;
}

// Where a command's cases run: its backend and its device.
class Platform {
 public:
  // Throws UsageError, saying what is missing, if they are not there.
  explicit Platform(const Invocation& invocation);

  // Starts or joins the ranks, and fits the plans to them. In a process that is merely one of those
  // ranks, it does not return. `stored_size` is the largest world of the files that are to be run.
  void host(const std::vector<Plan*>& plans, int stored_size = 0);

  // "the simulator", "4 gloo ranks"
  [[nodiscard]] std::string describe() const;

 private:
  [[nodiscard]] int choose_size(const std::vector<Plan*>& plans, int stored_size) const;

  const Invocation& invocation_;
  Likeness like_;
  bool on_gpu_ = false;
  int gpus_ = 0;
  int size_ = 0;
  std::unique_ptr<RealWorld> world_;
};

}  // namespace rankcheck
