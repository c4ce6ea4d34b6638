#pragma once

#include <unordered_map>
#include <vector>

#include "harness/calls/call.h"
#include "harness/taps/tap.h"

namespace rankcheck {

// Gives gradient a way that the code does not: through a plain collective, a detach, no_grad or
// the forward of an autograd class. Beside each storage on such a way lies its route, a flat
// tensor whose values mean nothing and whose history is the one that autograd has missed. Routes
// change nothing until one is joined. Ops that read a joined storage then read through its route.
class Routes {
 public:
  // With `passes_later_stops`, no detach behind a join stops the gradient again.
  explicit Routes(bool passes_later_stops) : passes_later_stops_(passes_later_stops) {}

  // For tensors that no op of the step makes.
  void know(const at::Tensor& tensor) { memory_of(tensor); }
  void clear() { memories_.clear(); }

  // Runs an op of the forward pass. With `joins`, its result keeps the gradient that it would lose.
  void follow(TappedOp& op, bool joins);

  // These two are for a collective that has been posted. See routes_through.
  void join(const Call& call, bool keeps_own);
  void overwrite_outputs(const Call& call);

  // The tensor itself, unless its storage is joined.
  at::Tensor joined(const at::Tensor& tensor);

 private:
  // It keeps a tensor, so that the storage's address stays its own.
  struct Memory {
    at::Tensor any;
    at::Tensor with_gradient;  // The largest that is known.
    at::Tensor route;
    bool is_joined = false;
    bool crosses_no_grad = false;  // It was joined there, so the ops that follow there are too.
  };

  Memory* memory_of(const at::Tensor& tensor);
  at::Tensor route_of(const at::Tensor& tensor);
  at::Tensor live(const at::Tensor& tensor);
  Memory* write(const at::Tensor& target, const at::Tensor& route);
  void run_with_twin(TappedOp& op, bool is_joined);
  void join_result(TappedOp& op, bool records);

  bool passes_later_stops_;
  std::unordered_map<const c10::StorageImpl*, Memory> memories_;
};

}  // namespace rankcheck
