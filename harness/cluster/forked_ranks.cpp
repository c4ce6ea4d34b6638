#include "harness/cluster/forked_ranks.h"

#include <malloc.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "harness/base/channel.h"
#include "harness/base/heartbeat.h"
#include "harness/base/process.h"
#include "harness/calls/run_setup.h"
#include "harness/cluster/player.h"
#include "harness/cluster/relay.h"
#include "harness/cluster/remote_transport.h"
#include "harness/plan/runtime.h"

namespace rankcheck {
namespace {

// Enough for every world of up to 8 ranks on one node, and for the latest on several.
constexpr int kMostProcesses = 64;
// Each has a CUDA context, of several hundred MB.
constexpr int kMostProcessesOnGpu = 10;
constexpr double kMostMemoryInUse = 0.7;

// All that stays the same for the life of a real process, and that code may therefore remember.
struct WorldKind {
  bool is_subject = false;
  bool is_for_one_job = false;
  int ranks = 0;
  Mesh mesh;
  bool is_own_reference = false;
  int ranks_per_node = 0;
  int ranks_per_group = 0;
  std::string backend;
  bool has_stand_in = false;

  bool operator==(const WorldKind&) const = default;
};

Order next_order_of_forked_rank(int socket) {
  std::optional<Order> order = receive_message<Order>(socket);
  if (!order) _exit(0);
  Heartbeat::current()->process = Heartbeat::current()->thread = getpid();
  return std::move(*order);
}

[[noreturn]] void serve_as_forked_rank(const Plan& plan, int socket, int rank,
                                       const WorldKind& kind) {
  // A young process's memory is mostly zeros, which would hide a read of what was never written.
  constexpr int kFillsWithHugeNumbers = 0x80;
  if (kind.is_subject && kind.is_for_one_job) mallopt(M_PERTURB, kFillsWithHugeNumbers);
  while (true) {
    const Play play = std::get<Play>(next_order_of_forked_rank(socket));
    const auto transport = std::make_shared<RemoteTransport>(socket, /*sends_numbers=*/true, [=] {
      return std::get<Answer>(next_order_of_forked_rank(socket));
    });
    RankContext context(*transport, rank, kind.ranks);
    context.claim_process();
    send_message(socket, RankMessage(play_order(plan, play)));
  }
}

class ForkedWorld {
 public:
  ForkedWorld(const Plan& plan, WorldKind own_kind) : kind(std::move(own_kind)) {
    for (int rank = 0; rank < kind.ranks; ++rank) {
      std::array<int, 2> ends{};
      checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
      processes.push_back(start_companion([&] { serve_as_forked_rank(plan, ends[1], rank, kind); },
                                          plan.subject.factory.fork));
      sockets.push_back(ends[0]);
      close(ends[1]);
    }
  }

  ~ForkedWorld() {
    for (const pid_t process : processes) kill(process, SIGKILL);
    std::ranges::for_each(processes, await_companion);
    std::ranges::for_each(sockets, close);
  }

  ForkedWorld(const ForkedWorld&) = delete;
  ForkedWorld& operator=(const ForkedWorld&) = delete;

  const WorldKind kind;
  std::vector<pid_t> processes;
  std::vector<int> sockets;
};

class ForkedRanks final : public RankProcesses {
 public:
  explicit ForkedRanks(const Plan& plan) : plan_(plan) {}

  Run run(const RunRequest& request, const CarryMeeting& carry) override {
    const WorldKind kind = kind_for(request);
    const ForkedWorld& world = world_of(kind, request);
    const Order play = order_to_play(request, /*with_instrument=*/true);
    Simulator simulator(kind.ranks, request.test_case.schedule, request.options.eager, carry);
    Remarks remarks;
    Run run = collect_run(simulator, kind.ranks, [&](int rank) {
      std::optional<Played> played = relay(simulator, world.sockets[rank], play);
      if (!played) end_like(await_companion(world.processes[rank]));
      remarks.add(played->remarks);
      return take_report(std::move(*played), request);
    });
    // A run that has failed leaves each rank's state wherever it had got to. A reference has many
    // runs in one job, so its process serves for as long as it is seen to be as good as new.
    const bool is_used_up = kind.is_for_one_job && (kind.is_subject || remarks.wants_own_process);
    if (run.failure || is_used_up) worlds_.pop_front();
    if (Runtime* runtime = plan_.runtime()) runtime->import_ahead(remarks.late_imports);
    return run;
  }

  void end_job() override {
    worlds_.remove_if([](const ForkedWorld& world) { return world.kind.is_for_one_job; });
  }

 private:
  static WorldKind kind_for(const RunRequest& request) {
    const Needs& needs = RunSetup::current().needs;
    const Case& test_case = request.test_case;
    const bool is_subject = request.part == Part::subject;
    const bool is_users = is_subject || request.plan.reference.host;
    const bool has_all_ranks = is_subject || !request.plan.has_reference();
    const Role role = role_of(request);
    return {.is_subject = is_subject,
            .is_for_one_job = is_users && needs.isolation == Isolation::new_processes,
            .ranks = role.contract.ranks(),
            .mesh = role.contract.mesh(),
            .is_own_reference = !is_subject && request.plan.is_own_reference(),
            .ranks_per_node = has_all_ranks ? test_case.ranks_per_node() : 0,
            .ranks_per_group = has_all_ranks ? test_case.ranks_per_group() : 0,
            .backend = request.plan.like.backend,
            .has_stand_in = needs.stand_in};
  }

  [[nodiscard]] bool has_room_for(int ranks) const {
    for (const ForkedWorld& world : worlds_) ranks += world.kind.ranks;
    const MachineMemory memory = machine_memory();
    return ranks <= (plan_.on_gpu ? kMostProcessesOnGpu : kMostProcesses) &&
           static_cast<double>(memory.used_bytes) <
               kMostMemoryInUse * static_cast<double>(memory.total_bytes);
  }

  // It comes first in the list, which is by latest use.
  const ForkedWorld& world_of(const WorldKind& kind, const RunRequest& request) {
    if (const auto kept = std::ranges::find(worlds_, kind, &ForkedWorld::kind);
        kept != worlds_.end()) {
      worlds_.splice(worlds_.begin(), worlds_, kept);
      return worlds_.front();
    }
    while (worlds_.size() > 1 && !has_room_for(kind.ranks)) worlds_.pop_back();
    worlds_.emplace_front(plan_, kind);
    // Forking is not the subject's time.
    Heartbeat::current()->start_run(request.part != Part::subject, numbers_in(request.batch));
    return worlds_.front();
  }

  const Plan& plan_;
  std::list<ForkedWorld> worlds_;
};

}  // namespace

std::unique_ptr<RankProcesses> make_forked_ranks(const Plan& plan) {
  return std::make_unique<ForkedRanks>(plan);
}

}  // namespace rankcheck
