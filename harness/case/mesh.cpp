#include "harness/case/mesh.h"

#include <algorithm>
#include <numeric>

#include "harness/base/text.h"
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

struct AxisPlace {
  int size = 1;
  int stride = 1;
};

AxisPlace find_axis(const Mesh& mesh, const std::string& axis) {
  int stride = 1;
  for (auto each = mesh.rbegin(); each != mesh.rend(); stride *= each++->second) {
    if (each->first == axis) return {.size = each->second, .stride = stride};
  }
  return {};
}

// Appends one of `chunks` parts of the stretches, taken one after the other.
void add_chunk(const std::vector<Stretch>& whole, std::int64_t index, std::int64_t chunks,
               std::vector<Stretch>& out) {
  const std::int64_t size = (length_of(whole) + chunks - 1) / chunks;
  std::int64_t start = 0;
  for (const Stretch& each : whole) {
    const std::int64_t low = std::max(index * size, start);
    const std::int64_t high = std::min((index + 1) * size, start + each.count);
    if (low < high) out.push_back({.first = each.first + low - start, .count = high - low});
    start += each.count;
  }
}

}  // namespace

Mesh mesh_of(const Case& test_case) {
  if (test_case.axes.empty()) return {{kDataAxis, test_case.world_size()}};
  Mesh mesh;
  for (const std::string& axis : test_case.axes) {
    mesh.emplace_back(axis, test_case.size_of_axis(axis));
  }
  return mesh;
}

int size_of(const Mesh& mesh) {
  int size = 1;
  for (const auto& [axis, each] : mesh) size *= each;
  return size;
}

int size_along(const Mesh& mesh, const Axes& axes) {
  int size = 1;
  for (const std::string& axis : axes) size *= find_axis(mesh, axis).size;
  return size;
}

int position_along(const Mesh& mesh, const Axes& axes, int rank) {
  int position = 0;
  for (const std::string& axis : axes) {
    const auto [size, stride] = find_axis(mesh, axis);
    position = (position * size) + (rank / stride % size);
  }
  return position;
}

int first_along(const Mesh& mesh, const Axes& axes, int rank) {
  for (const std::string& axis : axes) {
    const auto [size, stride] = find_axis(mesh, axis);
    rank -= rank / stride % size * stride;
  }
  return rank;
}

std::vector<int> ranks_along(const Mesh& mesh, const Axes& axes, int rank) {
  std::vector<int> ranks{first_along(mesh, axes, rank)};
  for (const auto& [axis, size] : mesh) {
    if (!has_item(axes, axis)) continue;
    const int stride = find_axis(mesh, axis).stride;
    for (const int first : std::exchange(ranks, {})) {
      for (int position = 0; position < size; ++position) {
        ranks.push_back(first + (position * stride));
      }
    }
  }
  return ranks;
}

std::string sole_axis(const Case& test_case) {
  for (const auto& [axis, size] : mesh_of(test_case)) {
    if (size > 1) return size == test_case.world_size() ? axis : "";
  }
  return "";
}

std::vector<Stretch> held_by(const Split& split, const Mesh& mesh, int rank) {
  if (!split.listed.empty()) {
    const auto own = split.listed.begin() + position_along(mesh, split.axes, rank);
    if (*own == 0) return {};
    return {{.first = std::reduce(split.listed.begin(), own), .count = *own}};
  }
  std::vector<Stretch> held{{.count = split.size}};
  for (const std::string& axis : split.axes) {
    const auto [size, stride] = find_axis(mesh, axis);
    const int position = rank / stride % size;
    const std::int64_t chunks = axis == split.zigzag ? 2 * size : size;
    const std::vector<Stretch> whole = std::exchange(held, {});
    add_chunk(whole, position, chunks, held);
    if (axis == split.zigzag) add_chunk(whole, chunks - 1 - position, chunks, held);
  }
  return held;
}

std::int64_t length_of(const std::vector<Stretch>& stretches) {
  std::int64_t length = 0;
  for (const Stretch& each : stretches) length += each.count;
  return length;
}

std::int64_t divisor_of(const Split& split, const Mesh& mesh) {
  return std::int64_t{size_along(mesh, split.axes)} * (has_item(split.axes, split.zigzag) ? 2 : 1);
}

std::vector<Split> splits_of(const Sharding& sharding, const std::vector<std::int64_t>& shape) {
  std::vector<Split> splits;
  for (int dim = 0; dim < std::min(std::ssize(sharding.splits), std::ssize(shape)); ++dim) {
    if (sharding.splits[dim].empty()) continue;
    splits.push_back(
        {.dim = dim, .axes = sharding.splits[dim], .size = shape[dim], .zigzag = sharding.zigzag});
  }
  return splits;
}

void for_each_split(const Signature& signature, const Case& test_case,
                    const std::function<void(const Extent&, const Split&)>& visit) {
  if (signature.mesh.empty()) return;
  const auto visit_dims = [&](const Input& input) {
    if (!input.has_layout()) return;
    for (const Split& split : splits_of(input.sharding, item_shape(input, test_case))) {
      visit(input.dims[split.dim], split);
    }
  };
  std::ranges::for_each(signature.inputs, visit_dims);
  for (const Input& layout : signature.layouts) {
    Shape shape;
    for (const Extent& dim : layout.dims)
      shape.push_back(dim == kAnySize ? 1 : size_of(dim, test_case));
    for (const Split& split : splits_of(layout.sharding, shape)) {
      if (layout.dims[split.dim] != kAnySize) visit(layout.dims[split.dim], split);
    }
  }
  if (signature.result) visit_dims(*signature.result);
}

bool has_uneven_pieces(const Signature& signature, const Case& test_case) {
  bool found = is_uneven(test_case);
  for_each_split(signature, test_case, [&](const Extent&, const Split& split) {
    found = found || split.size % divisor_of(split, mesh_of(test_case)) != 0;
  });
  return found;
}

bool has_empty_piece(const Signature& signature, const Case& test_case) {
  bool found = has_empty_rank(test_case);
  for_each_split(signature, test_case, [&](const Extent& extent, const Split& split) {
    if (extent == Extent(signature.row_dim)) return;
    const Mesh mesh = mesh_of(test_case);
    for (const int rank : ranks_along(mesh, split.axes, 0)) {
      found = found || held_by(split, mesh, rank).empty();
    }
  });
  return found;
}

}  // namespace rankcheck
