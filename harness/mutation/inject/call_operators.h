#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harness/calls/call.h"

// The ways to break a collective. No operator writes to a tensor before its call is posted, so
// trying one tells whether it applies.
namespace rankcheck {

struct ChangedCall {
  std::optional<Call> call;  // Empty if it is dropped.
  std::function<void()> when_done;
};

// What one rank has sent so far in a run.
class CallHistory {
 public:
  void add(const Call& call);
  // The inputs of the latest call of the same operation, shapes and dtypes. Null if there is none.
  [[nodiscard]] const std::vector<at::Tensor>* latest_like(const Call& call) const;

 private:
  std::vector<std::pair<Operation, std::vector<at::Tensor>>> sent_;
};

struct CallOperator {
  std::string name;
  // Empty if it would change nothing.
  std::function<std::optional<ChangedCall>(Call call, const CallHistory&)> change;
};

const std::vector<CallOperator>& call_operators();

std::shared_ptr<Request> post_changed(ChangedCall changed, Transport& transport);

}  // namespace rankcheck
