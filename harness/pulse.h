#pragma once

#include <atomic>
#include <chrono>

namespace rankcheck {

// What a worker is doing, in memory that its supervisor can still read after a crash.
struct Pulse {
  using Clock = std::chrono::steady_clock;

  std::atomic<Clock::time_point> run_started;
  std::atomic<bool> in_reference = false;
  std::atomic<int> rank = 0;
  std::atomic<int> thread = 0;  // The id of the one that plays the rank.

  void start_run(bool reference) {
    run_started = Clock::now();
    in_reference = reference;
  }

  // This process's. Outside a worker, it is one that nobody reads.
  static Pulse*& current() {
    static Pulse unread;
    static Pulse* pulse = &unread;
    return pulse;
  }
};

}  // namespace rankcheck
