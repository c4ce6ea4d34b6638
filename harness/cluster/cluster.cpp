#include "harness/cluster/cluster.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>
#include <utility>

#include "harness/base/channel.h"
#include "harness/base/interrupt.h"
#include "harness/cluster/protocol.h"
#include "harness/cluster/rank_server.h"
#include "harness/cluster/sockets.h"

namespace rankcheck {
namespace {

bool has_ended(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

// Runs this process's own command line on each rank, so that they load the same subjects.
[[noreturn]] void become_mpirun(int size, const Invitation& invitation) {
  std::vector<std::string> words = mpi_support().launch_command(size);
  std::ifstream own_words("/proc/self/cmdline");
  for (std::string word; std::getline(own_words, word, '\0');) words.push_back(word);
  setenv(kInvitationVariable, invitation.text().c_str(), 1);
  for (const auto& [name, value] : mpi_support().launch_variables) {
    setenv(name.c_str(), value.c_str(), 0);
  }
  std::vector<char*> command;
  std::ranges::transform(words, std::back_inserter(command),
                         [](std::string& word) { return word.data(); });
  command.push_back(nullptr);
  checked(execv(command.front(), command.data()), command.front());
  _exit(1);
}

}  // namespace

Cluster::Cluster(ClusterSettings settings, std::vector<Plan> plans)
    : settings_(std::move(settings)),
      plans_(std::move(plans)),
      links_{.backend = settings_.backend.name, .most_groups = settings_.backend.most_groups} {
  const char* invitation = std::getenv(kInvitationVariable);
  if (settings_.launch && (settings_.launch->rank > 0 || invitation != nullptr)) {
    serve_in_launched_process(Invitation::from_text(invitation == nullptr ? "" : invitation));
  }
  catcher_.emplace();
  try {
    start();
  } catch (...) {
    stop();
    throw;
  }
}

Cluster::~Cluster() {
  stop();
}

void Cluster::restart() {
  if (!can_restart()) {
    throw UsageError(
        "a rank of the launcher's job was lost, and only the launcher can start another");
  }
  stop();
  start();
}

void Cluster::serve(const Invitation& invitation, const Launch& place) {
  if (settings_.prepare_rank) settings_.prepare_rank();
  const RankPosition position{.rank = place.rank,
                              .size = place.size,
                              .local_rank = place.local_rank,
                              .local_size = place.local_size,
                              .loopback = place.local_size == place.size,
                              .shares_gpus = settings_.share_gpus};
  serve_as_rank(invitation, position, settings_.backend, plans_);
}

void Cluster::serve_in_launched_process(const Invitation& own) {
  const Launch launch = settings_.launch.value_or(Launch());
  prepare_to_run_cases();
  const bool use_mpi =
      settings_.backend.needs_mpi_world || std::getenv(kInvitationVariable) != nullptr;
  serve(share_invitation(launch, own, use_mpi), launch);
  if (mpi_support().finalise) mpi_support().finalise();
  std::fflush(nullptr);
  _exit(0);
}

void Cluster::start() {
  const std::string host = settings_.launch.value_or(Launch()).host();
  const int listener = listen_on(host);
  std::random_device random;
  const Invitation invitation{
      .host = host,
      .port = port_of(listener),
      .token = fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random())};
  *links_.unfit = true;
  links_.output.clear();
  start_ranks(invitation);
  admit_ranks(listener, invitation);
  close(listener);
  *links_.unfit = false;
}

void Cluster::start_ranks(const Invitation& invitation) {
  const int output = settings_.show_output ? STDERR_FILENO : links_.output.descriptor();
  const auto start_one = [&](const std::function<void()>& body) {
    children_.push_back(start_child(body, output, settings_.fork));
  };
  // The launcher's rank 0 is the supervisor, so a fork of it takes that rank's place.
  if (settings_.launch) {
    start_one([&] { serve_in_launched_process(invitation); });
  } else if (settings_.backend.needs_mpi_world) {
    start_one([&] { become_mpirun(settings_.size, invitation); });
  } else {
    for (int rank = 0; rank < settings_.size; ++rank) {
      start_one([&] {
        serve(invitation, {.rank = rank,
                           .size = settings_.size,
                           .local_rank = rank,
                           .local_size = settings_.size});
      });
    }
  }
}

void Cluster::await_readable(int socket) {
  constexpr int kMillisecondsBetweenLooks = 50;
  // Variables that a launcher left behind speak of ranks that will never come.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(5);
  pollfd waiting{.fd = socket, .events = POLLIN};
  while (poll(&waiting, 1, kMillisecondsBetweenLooks) <= 0) {
    if (is_interrupted()) throw Interrupted();
    if (std::ranges::any_of(children_, has_ended) || std::chrono::steady_clock::now() > deadline) {
      throw UsageError(
          fmt::format("the {} ranks did not start:\n{}", links_.backend, links_.output.tail()));
    }
  }
}

void Cluster::admit_ranks(int listener, const Invitation& invitation) {
  const auto next_message = [&]<typename Message>(int socket, std::type_identity<Message>) {
    await_readable(socket);
    std::optional<Message> message = receive_message<Message>(socket);
    if (!message) {
      throw UsageError(
          fmt::format("a {} rank ended as it started:\n{}", links_.backend, links_.output.tail()));
    }
    return std::move(*message);
  };
  links_.sockets.assign(settings_.size, -1);
  Welcome welcome;
  while (std::ranges::count(links_.sockets, -1) > 0) {
    await_readable(listener);
    const int socket = accept_with_token(listener, invitation.token);
    if (socket < 0) continue;
    const Hello hello = next_message(socket, std::type_identity<Hello>());
    links_.sockets.at(hello.rank) = socket;
    if (hello.rank == 0) welcome.store_port = hello.store_port;
    if (!settings_.launch && settings_.backend.needs_mpi_world) {
      ranks_of_mpirun_.push_back(hello.process);
    }
  }
  for (const int socket : links_.sockets) send_message(socket, welcome);
  for (const int socket : links_.sockets) next_message(socket, std::type_identity<RankMessage>());
}

void Cluster::stop() {
  constexpr std::chrono::seconds kTimeToLeave{5};
  for (const int socket : std::exchange(links_.sockets, {})) {
    shutdown(socket, SHUT_RDWR);
    close(socket);
  }
  // While mpirun lives, it has not reaped the ranks that are stuck, so their ids are still theirs.
  const bool mpirun_lives = !children_.empty() && !has_ended(children_.front());
  for (const pid_t rank : std::exchange(ranks_of_mpirun_, {})) {
    if (mpirun_lives && !is_fit()) kill(rank, SIGKILL);
  }
  // MPI must finalise, and mpirun remove its files.
  const bool leaves_by_itself = settings_.launch ? is_fit() : settings_.backend.needs_mpi_world;
  if (leaves_by_itself && mpirun_lives && !is_fit()) kill(children_.front(), SIGTERM);
  const auto deadline = std::chrono::steady_clock::now() + kTimeToLeave;
  while (leaves_by_itself && !std::ranges::all_of(children_, has_ended) &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  for (const pid_t child : std::exchange(children_, {})) end_child(child);
  links_.open_groups.clear();
}

}  // namespace rankcheck
