#pragma once

#include <optional>
#include <span>
#include <vector>

#include "harness/case/mesh.h"
#include "harness/case/shared_array.h"

// Cutting a tensor into the ranks' pieces, and putting it together. It knows nothing of losses.
namespace rankcheck {

// Along any axis that it does not name, each rank holds the same.
struct Placement {
  std::vector<Split> splits;
  Axes partial;  // The tensor is the sum along these.

  // The axes that it names.
  [[nodiscard]] Axes axes() const;
};

// What one rank holds of the splits.
Array piece_of(const Array& whole, const Mesh& mesh, const Placement& placement, int rank);

// The whole tensor, as some ranks hold it between them.
struct Replica {
  std::optional<int> rank;  // The first of those, unless there can be no other replica.
  SharedArray value;
};

// The inverse of piece_of, given each rank's piece, or null for one that has none. There is one
// replica for each position on the other axes. Pieces are joined as they are, so one of a wrong
// size gives a replica of a wrong size.
std::vector<Replica> assemble(std::span<const SharedArray* const> pieces, const Mesh& mesh,
                              const Placement& placement);

}  // namespace rankcheck
