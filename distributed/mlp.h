#pragma once

#include "distributed/regions.h"

// An MLP whose first layer is split by its outputs, and whose second by its inputs.
namespace rankcheck::distributed {

struct MlpParts {
  Collective enter = copy_to_region;
  Collective leave = sum_from_region;
};

Factory mlp_subject(MlpParts parts);

// With the sequence split over the same ranks outside the MLP.
struct SequenceMlpParts {
  Collective share_gain = copy_to_region;
  Collective enter = gather_to_region;
};

Factory sequence_mlp_subject(SequenceMlpParts parts);

}  // namespace rankcheck::distributed
