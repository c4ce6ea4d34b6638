#include "harness/oracle/neutralise.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "harness/base/text.h"
#include "harness/case/names.h"
#include "harness/case/precision.h"
#include "harness/case/shape.h"
#include "harness/plan/mesh_space.h"

namespace rankcheck {
namespace {

struct Sizes {
  int ranks;
  int rows;
  int dim;
};

// No two have W, n or N in common in a way that would confuse one factor with another.
constexpr Sizes kGeneric{.ranks = 3, .rows = 2, .dim = 4};
constexpr std::array<Sizes, kGenericVariants> kVariants{
    {{4, 3, 5}, {2, 5, 6}, {5, 4, 4}, {3, 7, 7}, {6, 2, 5}, {8, 3, 4}}};

// Each step keeps its kind: even, uneven, or with an empty rank in the same place.
void set_shards(const Space& space, Case& test_case, int ranks, int rows) {
  if (test_case.group_size > 0 && test_case.groups() > 1) {
    test_case.group_size = std::clamp(test_case.group_size, 1, 2);
    ranks += ranks % test_case.group_size;
  } else if (test_case.group_size > 0) {
    test_case.group_size = ranks;
  }
  const std::vector<int> first_rows = test_case.rows();
  for (Step& step : test_case.steps) {
    std::vector<int> sizes = step.rows;
    std::erase(sizes, 0);
    const bool uneven = std::ranges::min(sizes) != std::ranges::max(sizes);
    const int least = nearest(space.rows, rows) + (step.rows == first_rows ? 0 : 1);
    const auto empty_at = std::ranges::find(step.rows, 0) - step.rows.begin();
    const bool has_empty = empty_at < std::ssize(step.rows);
    step.rows.assign(ranks, least);
    for (int rank = 0; uneven && rank < ranks; ++rank) step.rows[rank] += rank % 3;
    if (has_empty && ranks > 1) step.rows[std::min<int>(empty_at, ranks - 1)] = 0;
  }
  number_rows(test_case);
}

std::int64_t generic_size(const Domain& domain, int wanted) {
  return std::get<std::int64_t>(nearest(domain, wanted));
}

Option other_option(const Domain& domain, int variant) {
  if (!domain.listed.empty()) return domain.listed[(variant + 1) % domain.listed.size()];
  const double plain = as_number(simplest(domain)).value_or(0);
  if (domain.whole) return nearest(domain, plain + 1 + (variant % 2));
  if (plain < domain.high) {
    return nearest(domain, plain + ((1.3 + variant) * std::min(1.0, (domain.high - plain) / 8)));
  }
  return nearest(domain, plain - ((plain - domain.low) * (0.3 + (0.07 * variant))));
}

void add_value_neutralisers(const Space& space, std::vector<Neutraliser>& all) {
  all.push_back(
      {Trait::values, "on Gaussian values", [](Case& each, int) { set_gaussian_values(each); }});
  for (const Dtype dtype : space.dtypes) {
    all.push_back({Trait::dtype, "in " + name_of(dtype), [dtype](Case& each, int) {
                     if (is_finer(dtype, computing_dtype(each)) && !is_half(dtype)) {
                       each.autocast.reset();
                       set_dtype(each, dtype);
                     }
                   }});
  }
  for (const auto& option : space.options) {
    all.push_back({Trait::option,
                   fmt::format("with {} = {}", option.first, name_of(simplest(option.second))),
                   [&](Case& each, int) { each.options[option.first] = simplest(option.second); }});
  }
}

int generic_axis_size(const Space& space, const std::string& axis, int wanted) {
  const auto sizes = space.axes.find(axis);
  return sizes == space.axes.end() ? wanted : static_cast<int>(generic_size(sizes->second, wanted));
}

// An axis that the failure needs keeps three ranks, or two.
void add_mesh_neutralisers(const Space& space, std::vector<Neutraliser>& all) {
  for (const int wanted : {1, 2, kGeneric.ranks}) {
    for (const std::string& axis : space.signature.mesh) {
      const int size = generic_axis_size(space, axis, wanted);
      all.push_back({wanted == 1 ? Trait::axis : Trait::size,
                     fmt::format("with {} = {}", axis, size), [&axis, size](Case& each, int) {
                       const int now = each.size_of_axis(axis);
                       // Going from three to two and back would never end.
                       if (now == 1 || (size == 2 && now == kGeneric.ranks)) return;
                       if (size < kGeneric.ranks || !sole_axis(each).empty())
                         set_axis(each, axis, size);
                     }});
    }
  }
}

void add_size_neutralisers(const Space& space, std::vector<Neutraliser>& all) {
  const int ranks = nearest(space.world_sizes, kGeneric.ranks);
  const int rows = nearest(space.rows, kGeneric.rows);
  for (const auto& dim : space.dims) {
    if (dim.first == space.signature.row_dim) continue;
    const std::int64_t size = generic_size(dim.second, kGeneric.dim);
    all.push_back({Trait::size, fmt::format("with {} = {}", dim.first, size),
                   [&dim, size](Case& each, int) { each.dims[dim.first] = size; }});
  }
  all.push_back({Trait::size, fmt::format("with about {} a rank", counted(rows, "row")),
                 [&, rows](Case& each, int) {
                   set_shards(space, each, each.size_of_axis(kDataAxis), rows);
                 }});
  if (!space.signature.mesh.empty()) return;
  all.push_back({Trait::size, "on " + counted(ranks, "rank"), [&, ranks, rows](Case& each, int) {
                   if (each.world_size() == ranks) return;
                   std::vector<int> sizes = each.rows();
                   std::erase(sizes, 0);
                   set_shards(space, each, ranks, std::max(rows, std::ranges::min(sizes)));
                 }});
}

void add_structure_neutralisers(const Space& space, std::vector<Neutraliser>& all) {
  all.push_back({Trait::layout, "with contiguous inputs", [](Case& each, int) {
                   for (auto& [name, values] : each.inputs) values.layout = Layout::contiguous;
                 }});
  all.push_back({Trait::layout, "with a contiguous upstream gradient",
                 [](Case& each, int) { each.upstream_layout = Layout::contiguous; }});
  all.push_back({Trait::steps, "when the failing step is the only one",
                 [](Case& each, int step) { each.steps = {Step(each.steps.at(step))}; }});
  all.push_back({Trait::steps, "in training mode", [](Case& each, int) {
                   for (Step& step : each.steps) step.eval = false;
                 }});
  all.push_back({Trait::groups, "without subgroups", [](Case& each, int) { each.group_size = 0; }});
  all.push_back({Trait::nodes, "when all ranks are on one node",
                 [](Case& each, int) { each.node_size = 0; }});
  all.push_back({Trait::empty, "when no rank is empty", [](Case& each, int) {
                   if (!has_empty_rank(each)) return;
                   for (Step& step : each.steps) {
                     std::ranges::replace(step.rows, 0, std::ranges::max(step.rows) + 1);
                   }
                   number_rows(each);
                 }});
  all.push_back({Trait::uneven, "with equal shards", [&space](Case& each, int) {
                   fit_to_mesh(space, Case(each), each, /*equal=*/true);
                   if (!is_uneven(each)) return;
                   for (Step& step : each.steps) {
                     std::ranges::fill(step.rows, int{std::ranges::max(step.rows)});
                   }
                   number_rows(each);
                 }});
}

// Every other variant also has the axes that the failure does not need, so that a factor of W is
// not taken for one of an axis.
void vary_mesh(const Space& space, int variant, Case& test_case) {
  constexpr std::array kNeeded{4, 2, 2, 3, 4, 2};
  const bool has_one_axis = !sole_axis(test_case).empty();
  int turn = variant;
  for (const std::string& axis : test_case.axes) {
    const bool is_needed = test_case.size_of_axis(axis) > 1;
    const int wanted =
        is_needed ? kNeeded.at(turn++ % kNeeded.size()) : 1 + (has_one_axis ? variant % 2 : 0);
    set_axis(test_case, axis, generic_axis_size(space, axis, wanted));
  }
  set_shards(space, test_case, test_case.size_of_axis(kDataAxis), kVariants.at(variant).rows);
}

}  // namespace

std::vector<Neutraliser> neutralisers(const Space& space) {
  std::vector<Neutraliser> all;
  add_value_neutralisers(space, all);
  add_mesh_neutralisers(space, all);
  add_size_neutralisers(space, all);
  add_structure_neutralisers(space, all);
  return all;
}

Case generic_variant(const Space& space, const Case& test_case, int variant) {
  const Sizes& sizes = kVariants.at(variant);
  Case other = test_case;
  other.seed += variant + 1;
  if (test_case.axes.empty()) {
    set_shards(space, other, nearest(space.world_sizes, sizes.ranks), sizes.rows);
  } else {
    vary_mesh(space, variant, other);
  }
  for (const auto& [name, domain] : space.dims) {
    // A dim that is still large is one that the failure needs.
    const bool is_generic = test_case.axes.empty()
                                ? test_case.dims.at(name) == generic_size(domain, kGeneric.dim)
                                : test_case.dims.at(name) <= std::int64_t{2} * kGeneric.dim;
    if (is_generic) {
      other.dims[name] = generic_size(domain, sizes.dim);
    }
  }
  fit_edited(space, test_case, other);
  return other;
}

Case with_other_options(const Space& space, Case test_case, int variant) {
  const Case before = test_case;
  for (const auto& [name, domain] : space.options) {
    if (test_case.options.at(name) == simplest(domain)) {
      test_case.options[name] = other_option(domain, variant);
    }
  }
  refit(space.signature, before, test_case);
  return test_case;
}

}  // namespace rankcheck
