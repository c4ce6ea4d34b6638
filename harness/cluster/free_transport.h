#pragma once

#include "harness/cluster/carrier.h"

namespace rankcheck {

// Hands one run's calls of a rank straight to a real backend, which runs them as it likes. Their
// groups must be open, and their order fixed; see Simulator::has_fixed_order.
class FreeTransport final : public Transport {
 public:
  explicit FreeTransport(Carrier& carrier) : carrier_(carrier) {}

  std::shared_ptr<Request> post(Call call) override;

 private:
  class Batch;

  Carrier& carrier_;
  std::shared_ptr<Batch> latest_;
};

}  // namespace rankcheck
