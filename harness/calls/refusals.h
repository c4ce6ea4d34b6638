#pragma once

#include <string_view>

#include "harness/calls/transfers.h"

// What real backends reject aloud. Each gives the thing that is rejected, or nothing.
namespace rankcheck {

// Measured on PyTorch 2.13.
std::string_view refused_by_gloo(const Call& call, Meeting meeting);

// From the checks in ProcessGroupNCCL.
std::string_view refused_by_nccl(const Call& call);

}  // namespace rankcheck
