#pragma once

#include "distributed/regions.h"

namespace rankcheck::distributed {

// For each gradient, the axes along which its squares are summed: those that split it.
using AxesByGradient = std::map<std::string, std::vector<std::string>>;

Factory gradient_norm_subject(AxesByGradient axes);

}  // namespace rankcheck::distributed
