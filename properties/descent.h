#pragma once

#include <string>
#include <vector>
#include "harness/oracle/property.h"

namespace rankcheck {

// Whether the subject's gradients of these inputs are the slopes of the loss that SlopeMeter
// follows. It applies in float64 and float32.
Judgement judge_slopes(Trial& trial, const std::vector<std::string>& inputs);

}  // namespace rankcheck
