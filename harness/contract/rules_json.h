#pragma once

#include "harness/base/json.h"
#include "harness/contract/contract.h"
#include "harness/record/run.h"

namespace rankcheck {

// How a tensor lies on the ranks. For each of them, `held` has each split dim with the indices that
// the rank holds, and `replica` the first rank of those with which it makes a whole tensor.
Json placement_as_json(const Mesh& mesh, const Placement& placement);

// The contract of one step, for a script to follow. A rule has `reduce` ("sum" or "none"),
// `divisor`, for a tensor that is split by rows each rank's `rows`, and its `placement`.
//
//   output, term, parameter   the rule of the output, and of a term or a parameter not named below
//   terms                        by name; null for one that is left out of the loss
//   gradients                 by name; null for one that is not compared and takes no step
//
// The names are those of the signature's inputs, and those in `seen`, which may be empty.
Json rules_as_json(const Contract& contract, const Signature& signature, const Batch& batch,
                   const Run& seen, int step);

}  // namespace rankcheck
