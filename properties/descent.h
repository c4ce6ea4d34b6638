#pragma once

#include <string>
#include <vector>
#include "harness/oracle/property.h"

namespace rankcheck {

// Whether the subject's gradients of these inputs are the slopes of the loss that SlopeMeter
// follows, with any intended stops held. It applies where the subject's rounding is that of float64
// or float32.
Judgement judge_slopes(Trial& trial, const std::vector<std::string>& inputs, int step);

}  // namespace rankcheck
