#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>

namespace rankcheck {

// What a worker is doing, in memory that its supervisor can read, even after a crash.
struct Heartbeat {
  using Clock = std::chrono::steady_clock;

  std::atomic<Clock::time_point> run_started;
  std::atomic<Clock::time_point> turn_started;  // When a rank last took over, or made a call.
  std::atomic<bool> in_reference = false;
  std::atomic<bool> connecting = false;   // A real backend is making a group.
  std::atomic<bool> lost_device = false;  // No later run in this process can be trusted.
  std::atomic<int> rank = 0;
  // The ids of those that play the rank.
  std::atomic<int> process = 0;
  std::atomic<int> thread = 0;

  // The size of the work in hand.
  std::atomic<int> rank_steps = 0;  // The steps that ranks have begun in this run, added up.
  std::atomic<int> rows = 0;
  std::atomic<std::int64_t> numbers = 0;
  std::atomic<double> reference_seconds = 0;  // Of the reference's latest run on this case.

  // What a job of many cases has in hand, should it die there.
  std::array<std::uint8_t, 1 << 16> note;
  std::size_t note_size = 0;

  void leave_note(std::span<const std::uint8_t> bytes) {
    note_size = 0;
    if (bytes.size() > note.size()) return;
    std::ranges::copy(bytes, note.begin());
    note_size = bytes.size();
  }

  void start_case(int total_rows) {
    rows = total_rows;
    reference_seconds = 0;
  }

  void start_run(bool reference, std::int64_t numbers_in_run) {
    restart_clocks();
    in_reference = reference;
    numbers = numbers_in_run;
    rank_steps = 0;
  }

  void restart_clocks() { run_started = turn_started = Clock::now(); }

  void start_turn(int next_rank) {
    rank = next_rank;
    turn_started = Clock::now();
  }

  [[nodiscard]] double seconds_in_run() const { return seconds_since(run_started); }
  [[nodiscard]] double seconds_in_turn() const { return seconds_since(turn_started); }

  // This process's. Outside a worker, it is one that nobody reads.
  static Heartbeat*& current() {
    static Heartbeat unread;
    static Heartbeat* heartbeat = &unread;
    return heartbeat;
  }

 private:
  static double seconds_since(Clock::time_point then) {
    return std::chrono::duration<double>(Clock::now() - then).count();
  }
};

}  // namespace rankcheck
