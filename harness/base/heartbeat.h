#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>

namespace rankcheck {

// What a worker is doing, in memory that its supervisor can still read after a crash.
struct Heartbeat {
  using Clock = std::chrono::steady_clock;

  std::atomic<Clock::time_point> run_started;
  std::atomic<bool> in_reference = false;
  std::atomic<int> rank = 0;
  std::atomic<int> thread = 0;  // The id of the one that plays the rank.

  // What a job of many cases has in hand, should it die there.
  std::array<std::uint8_t, 1 << 16> note;
  std::size_t note_size = 0;

  void leave_note(std::span<const std::uint8_t> bytes) {
    note_size = 0;
    if (bytes.size() > note.size()) return;
    std::ranges::copy(bytes, note.begin());
    note_size = bytes.size();
  }

  void start_run(bool reference) {
    run_started = Clock::now();
    in_reference = reference;
  }

  // This process's. Outside a worker, it is one that nobody reads.
  static Heartbeat*& current() {
    static Heartbeat unread;
    static Heartbeat* heartbeat = &unread;
    return heartbeat;
  }
};

}  // namespace rankcheck
