#include "harness/runner/worker.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "harness/base/channel.h"
#include "harness/calls/run_setup.h"
#include "harness/cluster/forked_ranks.h"
#include "harness/plan/runtime.h"
#include "harness/report/words/failures.h"
#include "harness/runner/wire.h"

namespace rankcheck {

Worker::Worker(const Plan& plan, bool forks_ranks, bool show_output, const BatchServer& serve_batch)
    : plan_(plan), forks_ranks_(forks_ranks) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  socket_ = ends[0];
  pid_ = start_child([&] { serve_jobs(ends[1], serve_batch); },
                     show_output ? STDERR_FILENO : output_.descriptor(), plan.subject.factory.fork);
  close(ends[1]);
}

Worker::~Worker() {
  if (is_alive()) end_child(pid_);
  close(socket_);
}

void Worker::serve_jobs(int socket, const BatchServer& serve_batch) {
  close(socket_);
  Heartbeat::current() = heartbeat_.get();
  const std::unique_ptr<RankProcesses> processes =
      forks_ranks_ ? make_forked_ranks(plan_) : nullptr;
  while (const std::optional<Job> job = receive_message<Job>(socket)) {
    output_.clear();
    start_clock();
    heartbeat_->note_size = 0;
    RunSetup::current() = {.needs = job->needs, .processes = processes.get()};
    plan_.habits->needs = job->needs;
    Reply reply = serve_and_remark(*job, serve_batch);
    if (processes) processes->end_job();
    reply.retires = reply.retires || heartbeat_->lost_device;
    std::fflush(nullptr);
    if (!send_message(socket, reply)) break;
  }
}

Reply Worker::serve_and_remark(const Job& job, const BatchServer& serve_batch) const {
  Runtime* runtime = plan_.runtime();
  Remarks& remarks = RunSetup::current().remarks;
  const bool can_watch = runtime == nullptr || runtime->watch_state();
  Reply reply = can_watch || forks_ranks_ ? serve(plan_, job, serve_batch) : Reply();
  if (runtime != nullptr && !forks_ranks_) {
    remarks.wants_own_process |= runtime->has_kept_state();
    remarks.late_imports.merge(runtime->take_late_imports());
  }
  if (remarks.cannot_run) reply = {.problem = Problem{Problem::Of::machine, *remarks.cannot_run}};
  // Ranks in C++ are always threads, and are never told of another backend.
  reply.remarks = runtime != nullptr ? remarks : Remarks{.owns_steps = remarks.owns_steps};
  return reply;
}

void Worker::send(const Job& job) const {
  // If it has died, collect() says so.
  send_message(socket_, job);
}

Reply Worker::collect() {
  if (std::optional<Reply> reply = receive_message<Reply>(socket_)) {
    const std::optional<Failure>& failure = reply->outcome.failure;
    if (failure && failure->is_death()) reply->death = {.failure = *failure};
    return std::move(*reply);
  }
  const Exit exit = end_child(std::exchange(pid_, 0));
  const bool signalled = WIFSIGNALED(exit.status);
  return reply_for_death(Crashed{.rank = heartbeat_->rank,
                                 .signal = signalled ? WTERMSIG(exit.status) : 0,
                                 .status = signalled ? 0 : WEXITSTATUS(exit.status),
                                 .output = output_.tail()},
                         exit);
}

Reply Worker::stop_as_hung(Seconds limit) {
  // A Python worker answers this signal with the thread's traceback.
  constexpr std::chrono::milliseconds kTimeToAnswer{50};
  tgkill(heartbeat_->process, heartbeat_->thread, SIGUSR1);
  std::this_thread::sleep_for(kTimeToAnswer);
  const Exit exit = end_child(std::exchange(pid_, 0));
  return reply_for_death(
      Hung{.rank = heartbeat_->rank, .seconds = limit.count(), .output = output_.tail()}, exit);
}

Reply Worker::reply_for_death(Evidence evidence, const Exit& exit) const {
  const Failure failure = incomplete_run(std::move(evidence));
  const Death death{.failure = failure, .peak_bytes = exit.peak_bytes};
  if (heartbeat_->in_reference && !plan_.is_own_reference()) {
    return {.problem = Problem{Problem::Of::reference, what_reference_does(failure)},
            .death = death};
  }
  const auto note = std::span(heartbeat_->note).first(heartbeat_->note_size);
  return {.outcome = {.failure = failure, .judged = {failure.property}},
          .death = death,
          .answer = {{note.begin(), note.end()}}};
}

}  // namespace rankcheck
