#include "harness/base/core_pinning.h"

#include <thread>
#include <utility>

namespace rankcheck {

void pin_to_core(pthread_t thread, int core) {
  cpu_set_t only{};
  CPU_SET(core, &only);
  pthread_setaffinity_np(thread, sizeof(only), &only);
}

CorePinning& CorePinning::of_this_thread() {
  thread_local CorePinning own;
  static const int ends_on_fork = pthread_atfork(nullptr, nullptr, [] { own.end(); });
  static_cast<void>(ends_on_fork);
  return own;
}

CoreSlot CorePinning::begin() {
  constexpr std::chrono::milliseconds kLength{50};
  if (!slot_) {
    slot_ = {.core = sched_getcpu(), .until = std::chrono::steady_clock::now() + kLength};
    sched_getaffinity(0, sizeof(allowed_), &allowed_);
    pin_to_core(pthread_self(), slot_->core);
  }
  return *slot_;
}

void CorePinning::now_and_then_seek_an_idle_core() {
  if (!slot_ || std::chrono::steady_clock::now() < slot_->until) return;
  end();
  std::this_thread::sleep_for(std::chrono::microseconds(1));
}

void CorePinning::end() {
  if (std::exchange(slot_, std::nullopt)) sched_setaffinity(0, sizeof(allowed_), &allowed_);
}

}  // namespace rankcheck
