#include "harness/runner/worker.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "harness/runner/wire.h"

namespace rankcheck {
namespace {

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

Pulse* make_shared_pulse() {
  void* memory =
      mmap(nullptr, sizeof(Pulse), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  checked(memory == MAP_FAILED ? -1 : 0, "mmap");
  return new (memory) Pulse;
}

// Every run frees and makes tensors of the same sizes. Page faults would cost more than the ops.
void keep_freed_memory() {
  constexpr int kLargestKeptBlock = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestKeptBlock);
  mallopt(M_TRIM_THRESHOLD, 4 * kLargestKeptBlock);
}

}  // namespace

Worker::Worker(const Plan& plan, bool show_output)
    : plan_(plan),
      pulse_(make_shared_pulse()),
      output_(checked(memfd_create("rankcheck output", MFD_CLOEXEC), "memfd_create")) {
  fcntl(output_, F_SETFL, O_APPEND);
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  socket_ = ends[0];
  const pid_t parent = getpid();
  std::fflush(nullptr);
  const auto& fork_runtime = plan.subject.factory.fork;
  pid_ = checked(fork_runtime ? fork_runtime() : fork(), "fork");
  if (pid_ == 0) serve_jobs(ends[1], parent, show_output);
  setpgid(pid_, pid_);
  close(ends[1]);
}

Worker::~Worker() {
  if (is_alive()) reap();
  close(socket_);
  close(output_);
  munmap(pulse_, sizeof(Pulse));
}

void Worker::serve_jobs(int socket, pid_t parent, bool show_output) {
  // In a group of its own, Ctrl-C passes it by, and one signal ends all that it has started.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(0);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_DFL);
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  close(socket_);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (!show_output) dup2(output_, STDERR_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  keep_freed_memory();
  Pulse::current() = pulse_;
  while (const std::optional<Job> job = receive_job(socket)) {
    const Reply reply = serve(plan_, *job);
    std::fflush(nullptr);
    if (!send_message(socket, reply)) break;
  }
  _exit(0);
}

void Worker::start(const Job& job) {
  checked(ftruncate(output_, 0), "ftruncate");
  pulse_->start_run(false);
  // If it has died, collect() says so.
  send_message(socket_, job);
}

Seconds Worker::time_in_run() const {
  return Pulse::Clock::now() - pulse_->run_started.load();
}

int Worker::reap() {
  int status = 0;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  return status;
}

Reply Worker::collect() {
  if (std::optional<Reply> reply = receive_reply(socket_)) return std::move(*reply);
  const int status = reap();
  return reply_for_death(
      "crash", WIFSIGNALED(status)
                   ? fmt::format("dies of SIG{} ({})", sigabbrev_np(WTERMSIG(status)),
                                 strsignal(WTERMSIG(status)))
                   : fmt::format("ends the process, with status {}", WEXITSTATUS(status)));
}

Reply Worker::stop_as_hung(Seconds limit) {
  // A Python worker answers this signal with the thread's traceback.
  constexpr std::chrono::milliseconds kTimeToAnswer{50};
  tgkill(pid_, pulse_->thread, SIGUSR1);
  std::this_thread::sleep_for(kTimeToAnswer);
  reap();
  return reply_for_death("hang", fmt::format("is still running after {:g} s, and not waiting for "
                                             "another rank. If it is merely slow, raise --timeout",
                                             limit.count()));
}

std::string Worker::last_output() const {
  constexpr off_t kMostBytes = 4096;
  const off_t size = lseek(output_, 0, SEEK_END);
  std::string text(std::min(size, kMostBytes), '\0');
  text.resize(
      std::max<ssize_t>(0, pread(output_, text.data(), text.size(), size - std::ssize(text))));
  return text.substr(0, text.find("\nExtension modules:"));
}

Reply Worker::reply_for_death(const std::string& cause, const std::string& what) const {
  if (pulse_->in_reference && plan_.reference_kind != Plan::Reference::itself) {
    return {.reference_problem = fmt::format("{}\n{}", what, last_output())};
  }
  const Failure failure{.property = "completes",
                        .cause = cause,
                        .message = fmt::format("Rank {} {}.", pulse_->rank.load(), what),
                        .detail = last_output(),
                        .kind = cause == "hang" ? "" : what};
  return {.outcome = {.failure = failure, .judged = {failure.property}}};
}

}  // namespace rankcheck
