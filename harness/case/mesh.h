#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "rankcheck/case.h"
#include "rankcheck/signature.h"

// Ranks on a grid, and which part of a dim each one holds.
namespace rankcheck {

// Each axis with its size, the outermost first: ranks that differ along the last one are adjacent.
using Mesh = std::vector<std::pair<std::string, int>>;
using Axes = std::vector<std::string>;

// In the layout of a parameter: a dim that has the size which the model gives it.
inline const Extent kAnySize = "_";

// Without a mesh of its own, a case has the one axis `dp`.
Mesh mesh_of(const Case& test_case);
int size_of(const Mesh& mesh);
// An axis that the mesh lacks has the size 1.
int size_along(const Mesh& mesh, const Axes& axes);
// From 0 to size_along, with the first of `axes` outermost.
int position_along(const Mesh& mesh, const Axes& axes, int rank);
// Those that differ from `rank` along these axes alone, in rank order.
std::vector<int> ranks_along(const Mesh& mesh, const Axes& axes, int rank);
// The first of those.
int first_along(const Mesh& mesh, const Axes& axes, int rank);
// The axis that has more than one rank, if exactly one does.
std::string sole_axis(const Case& test_case);

// How one dim is cut into pieces.
struct Split {
  int dim = 0;
  Axes axes;  // Each cuts the pieces of those before it, as torch.chunk does.
  std::int64_t size = 0;
  std::string zigzag;
  std::vector<std::int64_t> listed;  // If set, the sizes of the pieces along its one axis.
};

struct Stretch {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

// The parts of the dim that one rank holds, in its order. None is empty.
std::vector<Stretch> held_by(const Split& split, const Mesh& mesh, int rank);
std::int64_t length_of(const std::vector<Stretch>& stretches);
// What the dim must be a multiple of, for equal pieces.
std::int64_t divisor_of(const Split& split, const Mesh& mesh);

// Those of a tensor with this sharding and shape.
std::vector<Split> splits_of(const Sharding& sharding, const std::vector<std::int64_t>& shape);

// Calls `visit` with the extent and the split of each split dim of the signature's tensors.
void for_each_split(const Signature& signature, const Case& test_case,
                    const std::function<void(const Extent&, const Split&)>& visit);

// Of rows and of split dims.
bool has_uneven_pieces(const Signature& signature, const Case& test_case);
bool has_empty_piece(const Signature& signature, const Case& test_case);

}  // namespace rankcheck
