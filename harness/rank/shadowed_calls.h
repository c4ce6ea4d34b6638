#pragma once

#include "harness/calls/call.h"
#include "harness/taps/shadows.h"

namespace rankcheck {

// Carries the twins of a call's buffers in their place.
class ShadowedCalls final : public Transport {
 public:
  ShadowedCalls(Transport& transport, std::shared_ptr<Shadows> shadows)
      : transport_(transport), shadows_(std::move(shadows)) {}

  std::shared_ptr<Request> post(Call call) override;

 private:
  Transport& transport_;
  std::shared_ptr<Shadows> shadows_;
};

}  // namespace rankcheck
