#include "harness/cluster/free_transport.h"

#include "harness/calls/rank_context.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {

// Calls that are issued as one. They start when the next call or wait shows that no more belong.
class FreeTransport::Batch {
 public:
  explicit Batch(Carrier& carrier) : carrier_(carrier) {}

  [[nodiscard]] bool takes(const Call& call) const {
    return !started_ && call.batch == calls.front().batch && call.group == calls.front().group;
  }

  void start() {
    const PlainOps plain;
    const Members members = members_of(calls.front(), RankContext::current().world_size);
    if (!started_) started_ = carrier_.start(members, calls);
  }

  void wait() {
    const PlainOps plain;
    if (!std::exchange(is_finished_, true)) started_();
  }

  std::vector<Call> calls;

 private:
  Carrier& carrier_;
  Carrier::Wait started_;
  bool is_finished_ = false;
};

namespace {

class FreeRequest final : public Request {
 public:
  FreeRequest(int peer, std::function<void()> finish) : peer_(peer), finish_(std::move(finish)) {}

  void wait() override {
    if (finish_) std::exchange(finish_, {})();
  }
  bool poll() override {
    wait();
    return true;
  }
  [[nodiscard]] int source() const override { return peer_; }

 private:
  int peer_;
  std::function<void()> finish_;
};

}  // namespace

std::shared_ptr<Request> FreeTransport::post(Call call) {
  if (call.rules.nccl) call.tag = 0;  // As the conducted run has paired them.
  if (!latest_ || !latest_->takes(call)) {
    if (latest_) latest_->start();
    latest_ = std::make_shared<Batch>(carrier_);
  }
  const Call& added = latest_->calls.emplace_back(std::move(call));
  if (added.batch == 0) latest_->start();
  return std::make_shared<FreeRequest>(added.peer, [this, own = latest_] {
    latest_->start();
    own->wait();
  });
}

}  // namespace rankcheck
