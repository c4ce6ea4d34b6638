#include "harness/runner/interrupt.h"

#include <csignal>

namespace rankcheck {
namespace {

volatile std::sig_atomic_t interrupted = 0;

}  // namespace

void catch_interrupts() {
  const auto note = [](int) { interrupted = 1; };
  std::signal(SIGINT, note);
  std::signal(SIGTERM, note);
  // nohup asks for it to be ignored.
  if (std::signal(SIGHUP, note) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
}

bool is_interrupted() {
  return interrupted != 0;
}

}  // namespace rankcheck
