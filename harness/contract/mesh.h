#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>
#include "rankcheck/array.h"

namespace rankcheck {

// How tensors lie on ranks. It knows nothing of losses.

struct Axis {
  std::string name;
  int size = 1;
};

// The outermost axis first: ranks that differ only along the last one are adjacent.
using Mesh = std::vector<Axis>;

// What the ranks along one axis hold of a tensor.
struct Split {
  int dim = 0;
  std::vector<std::int64_t> sizes;  // For each position on the axis.
};
struct Replicated {};  // Each holds all of it.
struct Partial {};     // It is their sum.

using Placement = std::variant<Split, Replicated, Partial>;
using Placements = std::vector<Placement>;  // One for each axis.

int size_of(const Mesh& mesh);

// What one rank is given of a tensor. Along a partial axis, the first rank gets it and the others
// get zeros.
Array piece_of(const Array& whole, const Mesh& mesh, const Placements& placements, int rank);

// The whole tensor, as some ranks hold it between them.
struct Replica {
  std::optional<int> rank;  // The first of those, if there are several replicas.
  Array value;
};

// The inverse of piece_of, given each rank's piece, or null for one that has none. There is one
// replica for each position on the replicated axes. Pieces are joined as they are, so one of a
// wrong size gives a replica of a wrong size.
std::vector<Replica> assemble(std::span<const Array* const> pieces, const Mesh& mesh,
                              const Placements& placements);

}  // namespace rankcheck
