#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

namespace rankcheck {

// Sends every op on one dispatch key to a handler. One is never destroyed.
class ClaimedKey {
 public:
  // Returns false to leave the op to whoever else uses the key.
  using Handler = bool (*)(const c10::OperatorHandle&, c10::DispatchKeySet, torch::jit::Stack&);

  ClaimedKey(c10::DispatchKey key, Handler handler);

  // Takes in the ops that were defined since the last call.
  void catch_up();

 private:
  c10::DispatchKey key_;
  Handler handler_;
  std::vector<c10::OperatorHandle> unclaimed_;
  std::vector<c10::RegistrationHandleRAII> registrations_;
};

}  // namespace rankcheck
