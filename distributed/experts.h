#pragma once

#include "distributed/regions.h"

// A layer of experts that are split along `ep`. Tokens travel to their expert's rank and back.
namespace rankcheck::distributed {

struct ExpertParts {
  Collective experts = unchanged;
  // The share of all tokens that each expert gets, given the rank's own shares.
  Collective shares = [](const Group& world, const at::Tensor& own) {
    return sum_over_ranks(world, own) / world->getSize();
  };
  // The rank's part of the mean likelihoods. The trainer averages it.
  Collective likelihoods = [](const Group&, const at::Tensor& own) { return own.mean(0); };
};

Factory experts_subject(ExpertParts parts);

}  // namespace rankcheck::distributed
