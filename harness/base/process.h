#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

// What workers and ranks need of the operating system. Failures throw std::system_error.
namespace rankcheck {

int checked(int result, const char* call);

std::shared_ptr<void> shared_memory(std::size_t bytes);

// An object that forked processes share.
template <typename Object>
std::shared_ptr<Object> make_process_shared() {
  const std::shared_ptr<void> memory = shared_memory(sizeof(Object));
  return {memory, new (memory.get()) Object()};
}

// A file in memory, for what child processes print.
class CapturedOutput {
 public:
  CapturedOutput();
  ~CapturedOutput();
  CapturedOutput(const CapturedOutput&) = delete;
  CapturedOutput& operator=(const CapturedOutput&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }
  void clear() const;
  [[nodiscard]] std::string tail() const;

 private:
  int descriptor_;
};

// Runs `body` in a fork, with its output going to the descriptor `output`. The child ends with this
// process. It has a process group of its own, so Ctrl-C passes it by. `fork_runtime`, if set,
// replaces fork(2).
pid_t start_child(const std::function<void()>& body, int output,
                  const std::function<int()>& fork_runtime = {});

// As start_child, but it keeps this process's input, output and process group.
pid_t start_companion(const std::function<void()>& body, const std::function<int()>& fork_runtime);

// Waits for it to end, and returns its status as wait gives it.
int await_companion(pid_t companion);

// Ends this process by the signal, or with the code, that `status` holds.
[[noreturn]] void end_like(int status);

struct Exit {
  int status = 0;  // As wait gives it.
  std::int64_t peak_bytes = 0;
};

// Kills the child and all that it has started.
Exit end_child(pid_t child);

struct MachineMemory {
  std::int64_t used_bytes = 0;
  std::int64_t total_bytes = 0;
};

MachineMemory machine_memory();

// For a process that runs cases, however it was started.
void prepare_to_run_cases();

// Such a process keeps the blocks that it frees, since page faults would cost more than the ops.
// With a large model, the holes among those blocks come to several copies of it.
void keep_large_freed_blocks(bool keeps);

}  // namespace rankcheck
