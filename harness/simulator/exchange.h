#pragma once

#include <memory>
#include <vector>

#include "harness/calls/transfers.h"

namespace rankcheck {

// A call as the simulator holds it, with a copy of what it sends.
class PostedCall {
 public:
  // Copies the inputs, and then poisons the outputs, which stay so until the call is waited for.
  explicit PostedCall(Call posted);

  [[nodiscard]] bool inputs_changed() const;

  Call call;
  mutable std::vector<at::Tensor> sent;  // Until all participants have their results.

 private:
  std::vector<std::int64_t> versions_;
};

// The data movement of one complete meeting.
class Exchange {
 public:
  explicit Exchange(std::vector<std::shared_ptr<const PostedCall>> posted);
  ~Exchange();
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  [[nodiscard]] Meeting meeting() const { return calls_; }
  // Writes one participant's results into its outputs.
  void deliver(int receiver);

 private:
  [[nodiscard]] at::Tensor reduce(const std::vector<Transfer>& transfers) const;

  std::vector<std::shared_ptr<const PostedCall>> posted_;
  std::vector<const Call*> calls_;
  at::Tensor total_;  // An all_reduce's, which all participants share.
};

}  // namespace rankcheck
