#pragma once

#include "harness/base/json.h"
#include "harness/contract/contract.h"
#include "harness/record/run.h"

namespace rankcheck {

// The contract of one step, for a script to follow. A rule has `reduce` ("sum" or "none"),
// `divisor`, and for a split tensor each rank's `rows`.
//
//   output, term, parameter   the rule of the output, and of a term or a parameter not named below
//   terms                     by name; null for one that is left out of the loss
//   gradients                 by name; null for one that is not compared and takes no step
//
// The names are those of the signature's inputs, and those in `seen`, which may be empty.
Json rules_as_json(const Contract& contract, const Signature& signature, const Run& seen, int step);

}  // namespace rankcheck
