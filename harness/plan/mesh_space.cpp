#include "harness/plan/mesh_space.h"

#include <fmt/format.h>

#include <numeric>

#include "harness/base/text.h"
#include "harness/case/edit.h"
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

bool allows(const Space& space, const std::string& axis, int size) {
  const auto sizes = space.axes.find(axis);
  return sizes == space.axes.end() || sizes->second.contains(std::int64_t{size});
}

void add_meshes(const Space& space, const Axes& axes, int ranks, Mesh& so_far,
                std::vector<Mesh>& all) {
  if (so_far.size() == axes.size()) {
    if (ranks == 1) all.push_back(so_far);
    return;
  }
  const std::string& axis = axes[so_far.size()];
  for (int size = ranks; size >= 1; --size) {
    if (ranks % size != 0 || !allows(space, axis, size)) continue;
    so_far.emplace_back(axis, size);
    add_meshes(space, axes, ranks / size, so_far, all);
    so_far.pop_back();
  }
}

bool has_rows(const Signature& signature) {
  return std::ranges::any_of(signature.inputs, &Input::is_split) ||
         (signature.result && signature.result->is_split());
}

// With a row input, the pieces of the dim that counts the rows are those rows.
bool follows_rows(const Signature& signature, const Extent& dim) {
  return dim == Extent(signature.row_dim) && has_rows(signature);
}

bool pieces_fit(const Space& space, const Split& split, const Mesh& mesh, bool equal) {
  if (split.size % divisor_of(split, mesh) == 0) return true;
  if (equal || !space.uneven) return false;
  return space.empty || std::ranges::none_of(ranks_along(mesh, split.axes, 0), [&](int rank) {
           return held_by(split, mesh, rank).empty();
         });
}

// The nearest size from here up, or else down, that all of the dim's splits allow.
void fit_dim(const Space& space, const std::string& dim, bool equal, Case& test_case) {
  const Mesh mesh = mesh_of(test_case);
  std::vector<Split> splits;
  std::int64_t period = 1;
  for_each_split(space.signature, test_case, [&](const Extent& extent, const Split& split) {
    if (extent != Extent(dim)) return;
    splits.push_back(split);
    period = std::lcm(period, divisor_of(split, mesh));
  });
  std::int64_t& size = test_case.dims.at(dim);
  const Domain& domain = space.dims.at(dim);
  const auto take = [&](std::int64_t other) {
    for (Split& split : splits) {
      split.size = other;
      if (!pieces_fit(space, split, mesh, equal)) return false;
    }
    if (!domain.contains(other)) return false;
    size = other;
    return true;
  };
  if (splits.empty()) return;
  for (const int direction : {1, -1}) {
    for (std::int64_t distance = 0; distance < period; ++distance) {
      if (take(size + (direction * distance))) return;
    }
  }
  for (const Option& listed : domain.listed) {
    if (take(std::get<std::int64_t>(listed))) return;
  }
}

// Where no input has rows, they are the pieces of the dim that counts them, or else one each.
std::vector<int> implied_rows(const Signature& signature, const Case& test_case) {
  const Mesh mesh{{kDataAxis, test_case.size_of_axis(kDataAxis)}};
  std::vector<int> rows(size_of(mesh), 1);
  if (signature.row_dim.empty()) return rows;
  const Split split{.axes = {kDataAxis}, .size = test_case.dims.at(signature.row_dim)};
  for (int rank = 0; rank < size_of(mesh); ++rank) {
    rows[rank] = static_cast<int>(length_of(held_by(split, mesh, rank)));
  }
  return rows;
}

bool rows_agree(const Signature& signature, const Case& test_case) {
  return std::ranges::all_of(test_case.steps, [&](const Step& step) {
    if (!has_rows(signature)) return step.rows == implied_rows(signature, test_case);
    return signature.row_dim.empty() ||
           total_rows(step.rows) == test_case.dims.at(signature.row_dim);
  });
}

void set_implied_rows(const Signature& signature, Case& test_case) {
  if (has_rows(signature)) return;
  const std::vector<int> rows = implied_rows(signature, test_case);
  for (Step& step : test_case.steps) step.rows = rows;
  number_rows(test_case);
}

}  // namespace

std::vector<Mesh> meshes_of(const Space& space, int ranks) {
  std::vector<Mesh> all;
  Mesh so_far;
  add_meshes(space, space.signature.mesh.empty() ? Axes{kDataAxis} : space.signature.mesh, ranks,
             so_far, all);
  std::ranges::stable_sort(all, std::greater(), [](const Mesh& mesh) {
    return std::ranges::count(mesh, 1, &Mesh::value_type::second);
  });
  return all;
}

void set_mesh(Case& test_case, const Mesh& mesh) {
  for (const auto& [axis, size] : mesh) {
    if (size != test_case.size_of_axis(axis)) set_axis(test_case, axis, size);
  }
}

void fit_to_mesh(const Space& space, const Case& before, Case& after, bool equal) {
  const Signature& signature = space.signature;
  if (signature.mesh.empty()) return;
  if (const std::string& dim = signature.row_dim;
      !dim.empty() && (has_rows(signature) || after.rows() != before.rows())) {
    after.dims[dim] = std::get<std::int64_t>(nearest(space.dims.at(dim), total_rows(after.rows())));
  }
  for (const auto& [dim, domain] : space.dims) {
    if (!follows_rows(signature, dim)) fit_dim(space, dim, equal, after);
  }
  set_implied_rows(signature, after);
}

void fit_edited(const Space& space, const Case& before, Case& after) {
  fit_to_mesh(space, before, after, !has_uneven_pieces(space.signature, before));
  refit(space.signature, before, after);
}

bool mesh_fits(const Space& space, const Case& test_case) {
  const Signature& signature = space.signature;
  if (signature.mesh.empty()) return true;
  const Mesh mesh = mesh_of(test_case);
  bool fits = size_of(mesh) == test_case.world_size() && rows_agree(signature, test_case) &&
              std::ranges::all_of(
                  mesh, [&](const auto& axis) { return allows(space, axis.first, axis.second); });
  for_each_split(signature, test_case, [&](const Extent& extent, const Split& split) {
    const bool is_rows = follows_rows(signature, extent) && split.axes == Axes{kDataAxis};
    fits = fits && (is_rows || pieces_fit(space, split, mesh, false));
  });
  return fits;
}

void complete_dims(const Space& space, Case& test_case) {
  const Signature& signature = space.signature;
  std::vector<std::string> missing;
  for (const auto& [name, domain] : space.dims) {
    const std::int64_t size = name == signature.row_dim ? total_rows(test_case.rows())
                                                        : std::get<std::int64_t>(simplest(domain));
    if (test_case.dims.emplace(name, size).second && name != signature.row_dim) {
      missing.push_back(name);
    }
  }
  if (signature.mesh.empty()) return;
  for (const std::string& name : missing) fit_dim(space, name, true, test_case);
  if (!signature.row_dim.empty() && !rows_agree(signature, test_case)) {
    throw UsageError(fmt::format(
        "its rows are not the pieces of {0} = {1} along dp; change them too, or remove {0}",
        signature.row_dim, test_case.dims.at(signature.row_dim)));
  }
  set_implied_rows(signature, test_case);
}

}  // namespace rankcheck
