#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <memory>

#include "harness/calls/call.h"

namespace rankcheck {

// A c10d::Backend that turns each of its methods into Calls for the calling rank's transport.
c10::intrusive_ptr<c10d::Backend> make_backend(std::shared_ptr<const GroupSpec> group);

// For the calling rank. Its rank is -1 if it is not a member.
int current_rank_in(const GroupSpec& group);
int current_size_of(const GroupSpec& group);

}  // namespace rankcheck
