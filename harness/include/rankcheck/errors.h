#pragma once

#include <stdexcept>

namespace rankcheck {

// A bad flag, file or declaration. The message says what to change.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace rankcheck
