#pragma once

#include "distributed/infonce.h"

namespace rankcheck::distributed {

// Each rank scores its own rows against all rows, in both directions.
at::Tensor local_clip(const Rank& rank, const ContrastParts& parts = {});
// Each rank computes the whole loss.
at::Tensor global_clip(const Rank& rank, const Gather& gather);

Factory local_clip_subject(ContrastParts parts);
Factory global_clip_subject(Gather gather);

}  // namespace rankcheck::distributed
