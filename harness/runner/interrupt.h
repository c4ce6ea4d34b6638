#pragma once

#include <exception>

namespace rankcheck {

// Unwinds a check, which keeps what it has found.
class Interrupted : public std::exception {};

// From now on, SIGINT, SIGTERM and SIGHUP only ask for an interrupt.
void catch_interrupts();
bool is_interrupted();

}  // namespace rankcheck
