#include "harness/simulator/scheduler.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <unistd.h>

#include <numeric>
#include <optional>
#include <thread>
#include <utility>

#include "harness/base/core_pinning.h"
#include "harness/base/heartbeat.h"

namespace rankcheck {
namespace {

// A rank's thread. It runs only while it holds the turn.
class RankThread {
 public:
  RankThread() { sem_init(&turn_, 0, 0); }

  void give_turn() { sem_post(&turn_); }
  void await_turn() {
    while (sem_wait(&turn_) != 0) {
    }
    if (thread_id_ == 0) std::tie(process_id_, thread_id_) = std::pair(getpid(), gettid());
    Heartbeat::current()->process = process_id_;
    Heartbeat::current()->thread = thread_id_;
  }

  void join(CoreSlot slot) {
    if (std::exchange(slot_, slot) != slot) pin_to_core(thread, slot.core);
  }

  std::function<void()> job;
  pthread_t thread{};

 private:
  CoreSlot slot_;
  pid_t process_id_ = 0;
  pid_t thread_id_ = 0;
  sem_t turn_{};  // std::binary_semaphore spins first, which steals the time of other workers.
};

// They last as long as the process. A fork has none of its parent's threads, so it starts anew.
RankThread& thread_of(int rank) {
  static std::vector<RankThread*>& threads = *new std::vector<RankThread*>;
  static const int forgets_on_fork = pthread_atfork(nullptr, nullptr, [] { threads.clear(); });
  static_cast<void>(forgets_on_fork);
  while (std::ssize(threads) <= rank) {
    RankThread* added = threads.emplace_back(new RankThread);
    if (threads.size() == 1) continue;
    std::thread thread([added] {
      while (true) {
        added->await_turn();
        std::exchange(added->job, {})();
      }
    });
    added->thread = thread.native_handle();
    thread.detach();
  }
  return *threads[rank];
}

void hand_over_to(int rank) {
  Heartbeat::current()->start_turn(rank);
  thread_of(rank).give_turn();
}

}  // namespace

Scheduler::Scheduler(int ranks, std::uint32_t schedule, std::function<void()> on_stall)
    : states_(ranks, State::awake),
      runnable_(ranks),
      unfinished_(ranks),
      shuffled_(schedule != 0),
      order_(schedule),
      on_stall_(std::move(on_stall)) {
  std::iota(runnable_.begin(), runnable_.end(), 0);
}

void Scheduler::run(const std::function<void(int)>& body) {
  // Waking a thread on another core costs more than a rank's turn. So all ranks stay on the
  // caller's core.
  CorePinning& caller = CorePinning::of_this_thread();
  caller.now_and_then_seek_an_idle_core();
  for (int rank = 1; rank < std::ssize(states_); ++rank) {
    thread_of(rank).job = [this, rank, &body] { play(rank, body); };
    thread_of(rank).join(caller.begin());
  }
  switch_from(0);
  play(0, body);
  thread_of(0).await_turn();
}

void Scheduler::play(int rank, const std::function<void(int)>& body) {
  body(rank);
  states_[rank] = State::finished;
  // The last rank to finish gives the turn back to run().
  hand_over_to(--unfinished_ == 0 ? 0 : pick_next());
}

int Scheduler::pick_next() {
  if (runnable_.empty()) on_stall_();
  if (shuffled_) std::swap(runnable_.front(), runnable_[order_.below(runnable_.size())]);
  const int next = runnable_.front();
  runnable_.pop_front();
  return next;
}

void Scheduler::switch_from(int rank) {
  RankThread& own = thread_of(rank);
  hand_over_to(pick_next());
  own.await_turn();
}

void Scheduler::sleep(int rank) {
  states_[rank] = State::asleep;
  switch_from(rank);
}

void Scheduler::yield(int rank) {
  runnable_.push_back(rank);
  switch_from(rank);
}

void Scheduler::wake(int rank) {
  if (states_[rank] != State::asleep) return;
  states_[rank] = State::awake;
  runnable_.push_back(rank);
}

}  // namespace rankcheck
