#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "harness/base/random.h"

namespace rankcheck {

// Runs ranks on long-lived threads, one at a time, in an order that follows from `schedule`.
// They are threads rather than fibers because autograd's state is thread-local. Rank 0 runs on the
// caller's thread. One scheduler runs in a process at a time.
class Scheduler {
 public:
  // `on_stall` is called when no rank can move, and must wake one.
  Scheduler(int ranks, std::uint32_t schedule, std::function<void()> on_stall);

  // Returns when `body` has returned on every rank. It must not throw.
  void run(const std::function<void(int)>& body);

  // Lets other ranks run until this one is woken.
  void sleep(int rank);
  // Lets other ranks run, if any can.
  void yield(int rank);
  // Does nothing to a rank that is not asleep.
  void wake(int rank);

  [[nodiscard]] bool is_finished(int rank) const { return states_[rank] == State::finished; }

 private:
  enum class State : std::uint8_t { awake, asleep, finished };

  int pick_next();
  void switch_from(int rank);
  void play(int rank, const std::function<void(int)>& body);

  std::vector<State> states_;
  std::deque<int> runnable_;
  int unfinished_;
  bool shuffled_;
  Random order_;
  std::function<void()> on_stall_;
};

}  // namespace rankcheck
