#pragma once

#include <memory>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "harness/calls/call.h"

namespace rankcheck {

// What c10d returns for some calls.
class RequestWork final : public c10d::Work {
 public:
  void add(std::shared_ptr<Request> request, const std::vector<at::Tensor>& results);

  bool wait(std::chrono::milliseconds timeout) override;
  bool isCompleted() override;
  bool isSuccess() const override { return true; }
  int sourceRank() const override { return requests_.at(0)->source(); }
  std::vector<at::Tensor> result() override { return results_; }
  // Counts as waiting: DDP only ever asks for the future, and would block on it out of sight.
  // Python subjects get one that does not; see _torch_futures.py.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

 private:
  std::vector<std::shared_ptr<Request>> requests_;
  std::vector<at::Tensor> results_;
};

}  // namespace rankcheck
