#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/oracle/quantity.h"

namespace rankcheck {

// The loss, terms, output and gradients of the failing step, by what is the matter with them.
struct ScaleAccount {
  std::map<std::string, std::vector<QuantityKey>> scaled;  // By factor.
  std::vector<QuantityKey> right;
  std::vector<QuantityKey> otherwise_wrong;
  // What was measured of the run.
  bool communicates_in_backward = false;
  bool has_equal_losses = false;
  bool has_mesh = false;
};

// What a `scaled` finding says, about `key` first, with the declaration that would accept it.
std::string explain_factor(const QuantityKey& key, const std::string& factor, ScaleAccount account);

}  // namespace rankcheck
