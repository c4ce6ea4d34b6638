#pragma once

#include <pthread.h>
#include <sched.h>
#include <chrono>
#include <optional>

namespace rankcheck {

// Threads that take turns do best on one core: the kernel would take each hand-over for a reason to
// move one, and its caches are then cold.

// A time on one core. Threads are pinned anew for each, since a library may reset their affinity.
struct CoreSlot {
  int core = -1;
  std::chrono::steady_clock::time_point until;

  bool operator==(const CoreSlot&) const = default;
};

void pin_to_core(pthread_t thread, int core);

// Keeps the thread that leads the others on one core, between runs too.
class CorePinning {
 public:
  static CorePinning& of_this_thread();

  CoreSlot begin();
  // The kernel cannot balance pinned threads. It does move one that wakes while its core is taken.
  void now_and_then_seek_an_idle_core();

 private:
  void end();

  std::optional<CoreSlot> slot_;
  cpu_set_t allowed_{};
};

}  // namespace rankcheck
