#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/plan/factor.h"

namespace rankcheck {

// got / expected on one case.
struct Ratio {
  double value = 1;
  double slack = 0;
  Variables variables;
};

// The simplest factor, such as "1/W" or "0.5", that gives all of these ratios. A constant needs
// two. The names of `axes` come before all others.
std::optional<std::string> fit_factor(const std::vector<Ratio>& ratios,
                                      const std::vector<std::string>& axes);

}  // namespace rankcheck
