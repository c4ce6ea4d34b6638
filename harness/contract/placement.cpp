#include "harness/contract/placement.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/case/array.h"

namespace rankcheck {
namespace {

// Of the dims before `dim`: the number of separate runs that a piece along it consists of.
std::int64_t runs_before(const Array& array, int dim) {
  return elements_of(std::span(array.shape).first(dim));
}

Array selected(const Array& array, int dim, const std::vector<Stretch>& stretches) {
  const std::int64_t width = elements_of(std::span(array.shape).subspan(dim + 1));
  Array piece{.shape = array.shape};
  piece.shape[dim] = length_of(stretches);
  for (std::int64_t run = 0; run < runs_before(array, dim); ++run) {
    for (const auto& [first, count] : stretches) {
      const auto begin = array.data.begin() + (((run * array.shape[dim]) + first) * width);
      piece.data.insert(piece.data.end(), begin, begin + (count * width));
    }
  }
  return piece;
}

Array joined_along(int dim, const std::vector<SharedArray>& pieces) {
  const Array& first = pieces.front();
  const bool are_aligned = dim > 0 && std::ranges::all_of(pieces, [&](const Array& piece) {
                             return dim < std::ssize(piece.shape) &&
                                    piece.shape.size() == first.shape.size() &&
                                    runs_before(piece, dim) == runs_before(first, dim);
                           });
  Array whole;
  if (!are_aligned) {
    for (const Array& piece : pieces) append_rows(whole, piece);
    return whole;
  }
  whole.shape = first.shape;
  whole.shape[dim] = 0;
  for (const Array& piece : pieces) whole.shape[dim] += piece.shape[dim];
  const std::int64_t runs = runs_before(first, dim);
  for (std::int64_t run = 0; run < runs; ++run) {
    for (const Array& piece : pieces) {
      const std::int64_t length = std::ssize(piece.data) / runs;
      const auto begin = piece.data.begin() + (run * length);
      whole.data.insert(whole.data.end(), begin, begin + length);
    }
  }
  return whole;
}

// Undoes the order in which the ranks hold the dim. A tensor of another size stays as it is.
void put_in_order(const Split& split, const Mesh& mesh, const std::vector<int>& ranks,
                  Array& whole) {
  if (!split.listed.empty() || split.dim >= std::ssize(whole.shape) ||
      whole.shape[split.dim] != split.size || elements_of(whole.shape) != std::ssize(whole.data)) {
    return;
  }
  std::map<std::int64_t, Stretch> by_true_start;
  std::int64_t start = 0;
  for (const int rank : ranks) {
    for (const auto& [first, count] : held_by(split, mesh, rank)) {
      by_true_start[first] = {.first = std::exchange(start, start + count), .count = count};
    }
  }
  std::vector<Stretch> order;
  order.reserve(by_true_start.size());
  for (const auto& [first, stretch] : by_true_start) order.push_back(stretch);
  whole = selected(whole, split.dim, order);
}

// Pieces of different sizes have no sum, and NaN matches nothing.
void add_piece(Array& sum, const Array& piece) {
  if (sum.data.size() == piece.data.size()) {
    add_scaled(sum, piece, 1);
  } else {
    std::ranges::fill(sum.data, std::nan(""));
  }
}

struct Assembler {
  std::span<const SharedArray* const> pieces;
  const Mesh& mesh;
  const Axes& partial;

  [[nodiscard]] std::optional<SharedArray> summed(int first) const {
    const SharedArray* only = nullptr;
    std::optional<Array> sum;
    for (const int rank : ranks_along(mesh, partial, first)) {
      if (pieces[rank] == nullptr) continue;
      if (only == nullptr) {
        only = pieces[rank];
        continue;
      }
      if (!sum) sum = **only;
      add_piece(*sum, *pieces[rank]);
    }
    if (sum) return SharedArray(std::move(*sum));
    return only != nullptr ? std::optional(*only) : std::nullopt;
  }

  [[nodiscard]] std::optional<SharedArray> joined(std::span<const Split> splits, int first) const {
    if (splits.empty()) return summed(first);
    const std::vector<int> ranks = ranks_along(mesh, splits.front().axes, first);
    std::vector<SharedArray> parts;
    for (const int rank : ranks) {
      if (auto part = joined(splits.subspan(1), rank)) parts.push_back(std::move(*part));
    }
    if (parts.empty()) return std::nullopt;
    Array whole = joined_along(splits.front().dim, parts);
    put_in_order(splits.front(), mesh, ranks, whole);
    return SharedArray(std::move(whole));
  }
};

}  // namespace

Axes Placement::axes() const {
  Axes all = partial;
  for (const Split& split : splits) all.insert(all.end(), split.axes.begin(), split.axes.end());
  return all;
}

Array piece_of(const Array& whole, const Mesh& mesh, const Placement& placement, int rank) {
  std::optional<Array> piece;  // Unset while it is the whole, which is then not copied.
  for (const Split& split : placement.splits) {
    piece = selected(piece ? *piece : whole, split.dim, held_by(split, mesh, rank));
  }
  if (!piece) return whole;
  return std::move(*piece);
}

std::vector<Replica> assemble(std::span<const SharedArray* const> pieces, const Mesh& mesh,
                              const Placement& placement) {
  const Axes named = placement.axes();
  Axes others;
  for (const auto& [axis, size] : mesh) {
    if (!has_item(named, axis)) others.push_back(axis);
  }
  const Assembler assembler{.pieces = pieces, .mesh = mesh, .partial = placement.partial};
  std::vector<Replica> replicas;
  for (const int first : ranks_along(mesh, others, 0)) {
    if (std::optional<SharedArray> whole = assembler.joined(placement.splits, first)) {
      replicas.push_back({others.empty() ? std::nullopt : std::optional(first), std::move(*whole)});
    }
  }
  return replicas;
}

}  // namespace rankcheck
