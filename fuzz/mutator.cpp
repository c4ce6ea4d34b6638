#include "fuzz/mutator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>
#include "harness/case/edit.h"
#include "harness/case/shape.h"
#include "harness/plan/mesh_space.h"
#include "harness/search/generator.h"

namespace rankcheck {
namespace {

constexpr int kAttempts = 16;

struct Material {
  const Space& space;
  const Case& donor;
  Random& random;

  template <typename Range>
  auto& any_of(Range& range) const {
    return *std::next(range.begin(), static_cast<std::ptrdiff_t>(random.below(range.size())));
  }

  // One of the case's own sizes or whole options.
  [[nodiscard]] std::int64_t size_in(const Case& test_case) const {
    const std::vector<int>& rows = any_of(test_case.steps).rows;
    std::vector<std::int64_t> sizes{any_of(rows), std::ranges::max(rows), total_rows(rows),
                                    test_case.world_size()};
    for (const auto& [name, size] : test_case.dims) sizes.push_back(size);
    for (const auto& [name, value] : test_case.options) {
      if (const auto* whole = std::get_if<std::int64_t>(&value)) sizes.push_back(*whole);
    }
    return any_of(sizes);
  }

  // Thresholds lie next to the present size, at multiples of it, at and just past the ends of
  // blocks, and where two sizes meet.
  [[nodiscard]] std::int64_t resized(const Case& test_case, std::int64_t size, std::int64_t low,
                                     std::int64_t high) const {
    const auto up_to = [&](std::int64_t most) {
      return 1 + static_cast<std::int64_t>(random.below(std::max<std::int64_t>(most, 1)));
    };
    const std::int64_t power = std::int64_t{1}
                               << random.below(std::bit_width(static_cast<std::uint64_t>(high)));
    const std::int64_t blocks = power * up_to(high / power);
    const std::int64_t other = std::max<std::int64_t>(size_in(test_case), 1);
    const std::array<std::int64_t, 13> sizes{size - 1,
                                             size + 1,
                                             size / 2,
                                             size * 2,
                                             power,
                                             power + 1,
                                             blocks,
                                             blocks + 1,
                                             other,
                                             other * 2,
                                             other * up_to(high / other),
                                             low - 1 + up_to(4),
                                             low - 1 + up_to(high - low + 1)};
    return std::clamp(any_of(sizes), low, high);
  }

  [[nodiscard]] int resized_rows(const Case& test_case, int rows) const {
    return nearest(space.rows,
                   static_cast<int>(resized(test_case, rows, space.rows.front(),
                                            std::max(rows, space.usual_row_counts().back()))));
  }
};

using CaseChange = void (*)(Case&, const Material&);

void take_dtype(Case& test_case, const Material& from) {
  test_case.dtype = from.donor.dtype;
  test_case.mixed_precision = from.donor.mixed_precision;
  test_case.autocast = from.donor.autocast;
}

void take_shards(Case& test_case, const Material& from) {
  test_case.steps = from.donor.steps;
  test_case.group_size = from.donor.group_size;
  test_case.node_size = from.donor.node_size;
  test_case.axis_sizes = from.donor.axis_sizes;
}

void take_dim(Case& test_case, const Material& from) {
  if (test_case.dims.empty()) return;
  auto& [name, size] = from.any_of(test_case.dims);
  size = from.donor.dims.at(name);
}

void take_option(Case& test_case, const Material& from) {
  if (test_case.options.empty()) return;
  auto& [name, value] = from.any_of(test_case.options);
  value = from.donor.options.at(name);
}

void take_layouts(Case& test_case, const Material& from) {
  for (auto& [name, values] : test_case.inputs) values.layout = from.donor.inputs.at(name).layout;
  test_case.upstream_layout = from.donor.upstream_layout;
}

void take_recipes(Case& test_case, const Material& from) {
  for (auto& [name, values] : test_case.inputs) values.recipe = from.donor.inputs.at(name).recipe;
}

void take_schedule(Case& test_case, const Material& from) {
  test_case.schedule = from.donor.schedule;
}

void change_dtype(Case& test_case, const Material& from) {
  set_dtype(test_case, from.any_of(from.space.dtypes));
}

void change_world(Case& test_case, const Material& from) {
  const std::span<const int> sizes = from.space.usual_world_sizes();
  const int ranks = sizes[from.random.below(sizes.size())];
  if (!test_case.axes.empty()) {
    const std::vector<Mesh> meshes = meshes_of(from.space, ranks);
    set_mesh(test_case, from.any_of(meshes));
    return;
  }
  // In the middle, so that the first and the last rank keep what is special about them.
  for (Step& step : test_case.steps) {
    while (std::ssize(step.rows) != ranks) {
      const auto middle = step.rows.begin() + (std::ssize(step.rows) / 2);
      if (std::ssize(step.rows) > ranks) {
        step.rows.erase(middle);
      } else {
        step.rows.insert(middle, int{from.any_of(step.rows)});
      }
    }
  }
  if (test_case.group_size > 0 && ranks % test_case.group_size != 0) test_case.group_size = 0;
}

void change_groups(Case& test_case, const Material& from) {
  test_case.group_size = static_cast<int>(from.random.below(test_case.world_size() + 1));
}

void change_one_shard(Case& test_case, const Material& from) {
  int& rows = from.any_of(from.any_of(test_case.steps).rows);
  rows = from.space.empty && from.random.below(4) == 0 ? 0 : from.resized_rows(test_case, rows);
}

void change_equal_shards(Case& test_case, const Material& from) {
  const int before = from.any_of(from.any_of(test_case.steps).rows);
  const int after = from.resized_rows(test_case, before);
  for (Step& step : test_case.steps) std::ranges::replace(step.rows, before, after);
}

// As a loader fills them: all are full, but perhaps the first or the last.
void level_shards(Case& test_case, const Material& from) {
  std::vector<int>& rows = from.any_of(test_case.steps).rows;
  const std::uint64_t spared = from.random.below(3);
  std::fill(rows.begin() + (spared == 1 ? 1 : 0), rows.end() - (spared == 2 ? 1 : 0),
            std::ranges::max(rows));
}

void swap_ranks(Case& test_case, const Material& from) {
  std::vector<int>& rows = from.any_of(test_case.steps).rows;
  std::swap(from.any_of(rows), from.any_of(rows));
}

void change_steps(Case& test_case, const Material& from) {
  std::vector<Step>& steps = test_case.steps;
  const auto step = steps.begin() + static_cast<std::ptrdiff_t>(from.random.below(steps.size()));
  const std::uint64_t how = from.random.below(3);
  if (how == 0) steps.insert(step, Step(*step));
  if (how == 1 && steps.size() > 1) steps.erase(step);
  if (how == 2 && from.space.signature.is_layer()) step->eval = !step->eval;
}

void change_dim(Case& test_case, const Material& from) {
  if (test_case.dims.empty()) return;
  auto& [name, size] = from.any_of(test_case.dims);
  const Domain& domain = from.space.dims.at(name);
  size = domain.listed.empty()
             ? from.resized(test_case, size, static_cast<std::int64_t>(domain.low),
                            static_cast<std::int64_t>(domain.high))
             : std::get<std::int64_t>(from.any_of(domain.listed));
}

constexpr std::array<CaseChange, 7> kTakings{take_dtype,   take_shards,  take_dim,     take_option,
                                             take_layouts, take_recipes, take_schedule};
// The sizes have the most values, and so come up the most.
constexpr std::array<CaseChange, 12> kChanges{
    level_shards,  change_dtype,     change_world,     change_world,
    change_groups, change_one_shard, change_one_shard, change_equal_shards,
    swap_ranks,    change_steps,     change_dim,       change_dim};

// Always with new values: a case that is run again shows nothing new.
std::optional<Case> finished(const Space& space, Case changed, const Case& before, Random& random) {
  fit_to_mesh(space, before, changed);
  number_rows(changed);
  if (changed == before || !space.contains(changed) || is_needlessly_large(space, changed))
    return std::nullopt;
  for (auto& [name, values] : changed.inputs) {
    if (values.recipe == Recipe::listed) values = {.layout = values.layout};
  }
  changed.seed = static_cast<std::uint32_t>(random.next());
  return changed;
}

}  // namespace

Case mutate_case(const Space& space, const Case& test_case, Random& random) {
  // Some cases are wholly new, so that the search never does much worse than a blind one.
  constexpr int kOneNewIn = 4;
  return random.below(kOneNewIn) == 0 ? generate_case(space, random.next(), 0)
                                      : change_case(space, test_case, random);
}

Case change_case(const Space& space, const Case& test_case, Random& random) {
  Case donor = generate_case(space, random.next(), 0);
  const Material from{.space = space, .donor = donor, .random = random};
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Case changed = test_case;
    do {
      (random.below(3) == 0 ? from.any_of(kTakings) : from.any_of(kChanges))(changed, from);
    } while (random.below(4) == 0);
    if (const auto result = finished(space, changed, test_case, random)) return *result;
  }
  return donor;
}

Case cross_cases(const Space& space, const Case& test_case, const Case& other, Random& random) {
  const Material from{.space = space, .donor = other, .random = random};
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Case changed = test_case;
    do {
      from.any_of(kTakings)(changed, from);
    } while (random.below(2) == 0);
    if (const auto result = finished(space, changed, test_case, random)) return *result;
  }
  return mutate_case(space, test_case, random);
}

}  // namespace rankcheck
