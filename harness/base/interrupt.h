#pragma once

#include <csignal>
#include <exception>
#include <map>

namespace rankcheck {

// Unwinds a check, which keeps what it has found.
class Interrupted : public std::exception {};

// While one lives, SIGINT, SIGTERM and SIGHUP only ask for an interrupt.
class InterruptCatcher {
 public:
  InterruptCatcher();
  ~InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;

 private:
  std::map<int, struct sigaction> earlier_;
};

bool is_interrupted();

}  // namespace rankcheck
