#include "harness/simulator/lone_rank.h"

#include "harness/simulator/exchange.h"

namespace rankcheck {
namespace {

class FinishedRequest final : public Request {
 public:
  void wait() override {}
  bool poll() override { return true; }
  [[nodiscard]] int source() const override { return 0; }
};

}  // namespace

std::shared_ptr<Request> LoneRank::post(Call call) {
  TORCH_CHECK(!is_point_to_point(call.operation), "there is no other rank during the import");
  Exchange({std::make_shared<const PostedCall>(std::move(call))}).deliver(0);
  return std::make_shared<FinishedRequest>();
}

}  // namespace rankcheck
