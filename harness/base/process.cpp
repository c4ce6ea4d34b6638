#include "harness/base/process.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <map>
#include <system_error>

namespace rankcheck {

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

std::shared_ptr<void> shared_memory(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  checked(memory == MAP_FAILED ? -1 : 0, "mmap");
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

CapturedOutput::CapturedOutput()
    : descriptor_(checked(memfd_create("rankcheck output", MFD_CLOEXEC), "memfd_create")) {
  fcntl(descriptor_, F_SETFL, O_APPEND);
}

CapturedOutput::~CapturedOutput() {
  close(descriptor_);
}

void CapturedOutput::clear() const {
  checked(ftruncate(descriptor_, 0), "ftruncate");
}

std::string CapturedOutput::tail() const {
  constexpr off_t kMostBytes = 4096;
  const off_t size = lseek(descriptor_, 0, SEEK_END);
  std::string text(std::min(size, kMostBytes), '\0');
  text.resize(
      std::max<ssize_t>(0, pread(descriptor_, text.data(), text.size(), size - std::ssize(text))));
  // Python's fault handler ends with a long list of these.
  return text.substr(0, text.find("\nExtension modules:"));
}

pid_t start_companion(const std::function<void()>& body, const std::function<int()>& fork_runtime) {
  const pid_t parent = getpid();
  std::fflush(nullptr);
  const pid_t child = checked(fork_runtime ? fork_runtime() : fork(), "fork");
  if (child > 0) return child;
  prepare_to_run_cases();
  if (getppid() != parent) _exit(0);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_DFL);
  // Nothing may unwind into the parent's frames.
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

int await_companion(pid_t companion) {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(companion, &status, 0));
  return status;
}

void end_like(int status) {
  if (WIFSIGNALED(status)) {
    std::signal(WTERMSIG(status), SIG_DFL);
    std::raise(WTERMSIG(status));
  }
  _exit(WEXITSTATUS(status));
}

pid_t start_child(const std::function<void()>& body, int output,
                  const std::function<int()>& fork_runtime) {
  const pid_t child = start_companion(
      [&] {
        setpgid(0, 0);
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(output, STDERR_FILENO);
        dup2(output, STDOUT_FILENO);
        body();
      },
      fork_runtime);
  setpgid(child, child);
  return child;
}

Exit end_child(pid_t child) {
  int status = 0;
  rusage usage{};
  kill(-child, SIGKILL);
  TEMP_FAILURE_RETRY(wait4(child, &status, 0, &usage));
  return {.status = status, .peak_bytes = usage.ru_maxrss << 10};
}

MachineMemory machine_memory() {
  std::map<std::string, std::int64_t> kilobytes;
  std::ifstream lines("/proc/meminfo");
  for (std::string name, rest; lines >> name >> kilobytes[name];) std::getline(lines, rest);
  const std::int64_t total = kilobytes["MemTotal:"];
  return {.used_bytes = (total - kilobytes["MemAvailable:"]) << 10, .total_bytes = total << 10};
}

void prepare_to_run_cases() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A woken thread then waits for the one that woke it, which is about to sleep or holds its lock.
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_BATCH, &no_priority);
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  keep_large_freed_blocks(true);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  // Ranks take turns, so what one has freed can serve the next.
  mallopt(M_ARENA_MAX, 1);
}

void keep_large_freed_blocks(bool keeps) {
  mallopt(M_MMAP_THRESHOLD, (keeps ? 32 : 1) << 20);
}

}  // namespace rankcheck
