#include "harness/base/interrupt.h"

#include <csignal>

namespace rankcheck {
namespace {

volatile std::sig_atomic_t interrupted = 0;

}  // namespace

InterruptCatcher::InterruptCatcher() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    sigaction(signal, nullptr, &earlier_[signal]);
    // nohup asks for it to be ignored.
    if (signal != SIGHUP || earlier_[signal].sa_handler != SIG_IGN)
      std::signal(signal, [](int) { interrupted = 1; });
  }
}

InterruptCatcher::~InterruptCatcher() {
  for (const auto& [signal, action] : earlier_) sigaction(signal, &action, nullptr);
  interrupted = 0;
}

bool is_interrupted() {
  return interrupted != 0;
}

}  // namespace rankcheck
