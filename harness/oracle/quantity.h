#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/case/array.h"
#include "harness/contract/contract.h"
#include "harness/record/quantity_key.h"
#include "harness/world/run.h"

namespace rankcheck {

// One tensor of a run, reduced over the ranks as the contract says. See docs/families.md.
struct Quantity {
  QuantityKey key;
  std::optional<int> rank;  // Set where each rank must hold the whole tensor.
  bool by_row = false;      // It is the ranks' parts, one after the other.
  SharedArray value;
  double size = 0;      // The largest element, before any radial part was removed.
  Placement placement;  // Set on a mesh.
};

struct Quantities {
  std::vector<Quantity> all;  // By step, then kind; gradients in the order of the inputs.
  std::set<std::string> skipped;
  std::vector<std::size_t> in_order_of_keys;  // Indices into `all`.

  [[nodiscard]] const Quantity* find(const QuantityKey& key) const;
  // The one with the same key; of the same rank, if several ranks have one.
  [[nodiscard]] const Quantity* counterpart_of(const Quantity& other) const;
  // The largest difference from that. Infinite if there is none.
  [[nodiscard]] double distance_to(const Quantity& other) const;
};

Quantities reduce_reference(const Plan& plan, const Case& test_case, const Batch& batch,
                            const Run& run);

// The reference's shapes say whether an exposed tensor is a whole or a part on each rank.
Quantities reduce_subject(const Plan& plan, const Case& test_case, const Batch& batch,
                          const Run& run, const Quantities& reference);

// The sum of those of one rank's terms that make up its loss.
double loss_of(const StepRecord& record);

}  // namespace rankcheck
