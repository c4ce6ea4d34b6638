#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/base/interrupt.h"
#include "harness/cluster/backend.h"
#include "harness/cluster/conductor.h"
#include "harness/cluster/launch.h"
#include "harness/world/real_world.h"

namespace rankcheck {

struct ClusterSettings {
  RealBackend backend;
  int size = 1;
  std::optional<Launch> launch;  // Of the job whose processes are the ranks.
  bool share_gpus = false;
  bool show_output = false;
  std::function<int()> fork;           // Replaces fork(2), if set.
  std::function<void()> prepare_rank;  // Called in each rank, if set.
};

// One standing set of rank processes, which serves every case of up to its size.
class Cluster final : public RealWorld {
 public:
  // Every process of a launcher's job must call this, with the same plans. In all but the
  // supervisor it serves as a rank, and then ends the process. Throws UsageError and Interrupted.
  Cluster(ClusterSettings settings, std::vector<Plan> plans);
  ~Cluster() override;
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  [[nodiscard]] std::string backend() const override { return links_.backend; }
  Run run(const RunRequest& request) override { return conduct(links_, request); }
  [[nodiscard]] bool is_fit() const override { return !*links_.unfit; }
  [[nodiscard]] bool can_restart() const override { return !settings_.launch; }
  void restart() override;

 private:
  void start();
  void start_ranks(const Invitation& invitation);
  void admit_ranks(int listener, const Invitation& invitation);
  void await_readable(int socket);
  [[noreturn]] void serve_in_launched_process(const Invitation& own);
  void serve(const Invitation& invitation, const Launch& place);
  void stop();

  std::optional<InterruptCatcher> catcher_;
  ClusterSettings settings_;
  std::vector<Plan> plans_;
  Links links_;
  std::vector<pid_t> children_;
  std::vector<pid_t> ranks_of_mpirun_;
};

}  // namespace rankcheck
