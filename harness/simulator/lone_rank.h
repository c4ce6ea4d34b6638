#pragma once

#include "harness/calls/rank_context.h"

namespace rankcheck {

// Makes this process the only rank of a world while it lives, with no scheduler. It is for code
// that joins a world as it is imported.
class LoneRank final : public Transport {
 public:
  LoneRank() { context_.claim_process(); }

  std::shared_ptr<Request> post(Call call) override;

 private:
  RankContext context_{*this, 0, 1};
};

}  // namespace rankcheck
