#include "harness/contract/mesh.h"

#include <algorithm>
#include <cmath>

#include <numeric>
#include <utility>
#include "harness/case/array.h"

namespace rankcheck {
namespace {

// Of the dims before `dim`: the number of separate runs that a piece along it consists of.
std::int64_t runs_before(const Array& array, int dim) {
  return elements_of(std::span(array.shape).first(dim));
}

Array narrowed(const Array& array, int dim, std::int64_t first, std::int64_t count) {
  const std::int64_t width = elements_of(std::span(array.shape).subspan(dim + 1));
  Array piece{.shape = array.shape};
  piece.shape[dim] = count;
  for (std::int64_t run = 0; run < runs_before(array, dim); ++run) {
    const auto begin = array.data.begin() + (((run * array.shape[dim]) + first) * width);
    piece.data.insert(piece.data.end(), begin, begin + (count * width));
  }
  return piece;
}

void append_along(int dim, Array& whole, const Array& piece) {
  const bool is_aligned = dim > 0 && dim < std::ssize(piece.shape) &&
                          whole.shape.size() == piece.shape.size() &&
                          runs_before(whole, dim) == runs_before(piece, dim);
  if (!is_aligned) {
    append_rows(whole, piece);
    return;
  }
  const std::int64_t runs = runs_before(piece, dim);
  std::vector<double> joined;
  for (std::int64_t run = 0; run < runs; ++run) {
    for (const Array* each : {&std::as_const(whole), &piece}) {
      const std::int64_t length = std::ssize(each->data) / runs;
      const auto begin = each->data.begin() + (run * length);
      joined.insert(joined.end(), begin, begin + length);
    }
  }
  whole.data = std::move(joined);
  whole.shape[dim] += piece.shape[dim];
}

// Pieces of different sizes have no sum, and NaN matches nothing.
void add_piece(Array& sum, const Array& piece) {
  if (sum.data.size() == piece.data.size()) {
    add_scaled(sum, piece, 1);
  } else {
    std::ranges::fill(sum.data, std::nan(""));
  }
}

void join(const Placement& placement, std::vector<Replica>& joined, std::vector<Replica> next) {
  const auto* split = std::get_if<Split>(&placement);
  const bool is_replicated = std::holds_alternative<Replicated>(placement);
  for (std::size_t i = 0; i < next.size(); ++i) {
    if (is_replicated || i == joined.size()) {
      joined.push_back(std::move(next[i]));
      // A piece without axes counts as one row.
      if (split != nullptr && joined.back().value.shape.empty()) joined.back().value.shape = {1};
    } else if (split != nullptr) {
      append_along(split->dim, joined[i].value, next[i].value);
    } else {
      add_piece(joined[i].value, next[i].value);
    }
  }
}

std::vector<Replica> assemble_from(int first_rank, std::span<const Array* const> pieces,
                                   std::span<const Axis> axes,
                                   std::span<const Placement> placements) {
  std::vector<Replica> replicas;
  if (axes.empty()) {
    if (pieces.front() != nullptr) replicas.push_back({first_rank, *pieces.front()});
    return replicas;
  }
  const int stride = static_cast<int>(pieces.size()) / axes.front().size;
  for (int offset = 0; offset < std::ssize(pieces); offset += stride) {
    join(placements.front(), replicas,
         assemble_from(first_rank + offset, pieces.subspan(offset, stride), axes.subspan(1),
                       placements.subspan(1)));
  }
  return replicas;
}

}  // namespace

int size_of(const Mesh& mesh) {
  int size = 1;
  for (const Axis& axis : mesh) size *= axis.size;
  return size;
}

Array piece_of(const Array& whole, const Mesh& mesh, const Placements& placements, int rank) {
  std::optional<Array> piece;  // Unset while it is the whole, which is then not copied.
  int stride = size_of(mesh);
  for (std::size_t axis = 0; axis < mesh.size(); ++axis) {
    stride /= mesh[axis].size;
    const int position = rank / stride % mesh[axis].size;
    const Array& held = piece ? *piece : whole;
    if (const auto* split = std::get_if<Split>(&placements[axis])) {
      const auto own = split->sizes.begin() + position;
      piece = narrowed(held, split->dim, std::reduce(split->sizes.begin(), own), *own);
    } else if (std::holds_alternative<Partial>(placements[axis]) && position > 0) {
      piece = zeros(held.shape);
    }
  }
  if (!piece) return whole;
  return std::move(*piece);
}

std::vector<Replica> assemble(std::span<const Array* const> pieces, const Mesh& mesh,
                              const Placements& placements) {
  std::vector<Replica> replicas = assemble_from(0, pieces, mesh, placements);
  const bool has_replicas = std::ranges::any_of(
      placements, [](const Placement& each) { return std::holds_alternative<Replicated>(each); });
  if (!has_replicas && !replicas.empty()) replicas.front().rank.reset();
  return replicas;
}

}  // namespace rankcheck
