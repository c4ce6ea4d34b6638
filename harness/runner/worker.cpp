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

#include "harness/runner/wire.h"

namespace rankcheck {

Worker::Worker(const Plan& plan, bool show_output, const BatchServer& serve_batch) : plan_(plan) {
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
  while (const std::optional<Job> job = receive_job(socket)) {
    output_.clear();
    start_clock();
    heartbeat_->note_size = 0;
    const Reply reply = serve(plan_, *job, serve_batch);
    std::fflush(nullptr);
    if (!send_reply(socket, reply)) break;
  }
}

void Worker::send(const Job& job) const {
  // If it has died, collect() says so.
  send_job(socket_, job);
}

Seconds Worker::time_in_run() const {
  return Heartbeat::Clock::now() - heartbeat_->run_started.load();
}

Reply Worker::collect() {
  if (std::optional<Reply> reply = receive_reply(socket_)) return std::move(*reply);
  const int status = end_child(std::exchange(pid_, 0));
  return reply_for_death(
      "crash", WIFSIGNALED(status)
                   ? fmt::format("dies of SIG{} ({})", sigabbrev_np(WTERMSIG(status)),
                                 strsignal(WTERMSIG(status)))
                   : fmt::format("ends the process, with status {}", WEXITSTATUS(status)));
}

Reply Worker::stop_as_hung(Seconds limit) {
  // A Python worker answers this signal with the thread's traceback.
  constexpr std::chrono::milliseconds kTimeToAnswer{50};
  tgkill(pid_, heartbeat_->thread, SIGUSR1);
  std::this_thread::sleep_for(kTimeToAnswer);
  end_child(std::exchange(pid_, 0));
  return reply_for_death("hang", fmt::format("is still running after {:g} s, and not waiting for "
                                             "another rank. If it is merely slow, raise --timeout",
                                             limit.count()));
}

Reply Worker::reply_for_death(const std::string& cause, const std::string& what) const {
  if (heartbeat_->in_reference && plan_.reference_kind != Plan::Reference::itself) {
    return {.reference_problem = fmt::format("{}\n{}", what, output_.tail())};
  }
  const Failure failure{.property = "completes",
                        .cause = cause,
                        .message = fmt::format("Rank {} {}.", heartbeat_->rank.load(), what),
                        .detail = output_.tail(),
                        .kind = cause == "hang" ? "" : what};
  const auto note = std::span(heartbeat_->note).first(heartbeat_->note_size);
  return {.outcome = {.failure = failure, .judged = {failure.property}},
          .answer = note.empty() ? Json() : Json::from_cbor(note)};
}

}  // namespace rankcheck
