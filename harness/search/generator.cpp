#include "harness/search/generator.h"

#include <rapidcheck/Gen.h>
#include <rapidcheck/gen/Arbitrary.h>
#include <rapidcheck/gen/Exec.h>
#include <rapidcheck/gen/Numeric.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "harness/base/random.h"
#include "harness/base/text.h"
#include "harness/case/edit.h"
#include "harness/case/precision.h"
#include "harness/case/shape.h"
#include "harness/plan/mesh_space.h"
#include "harness/search/beyond_usual.h"

namespace rankcheck {
namespace {

// float16 counts no further, and a dim that may go past it does so in a few cases.
constexpr std::int64_t kHuge = 65504;
constexpr int kManyRanks = 64;

// These draw inside rc::gen::exec, at the nominal size, where its ranges are uniform.
std::int64_t from_range(std::int64_t low, std::int64_t high) {
  return *rc::gen::inRange(low, high + 1);
}

bool percent(int chance) {
  return from_range(0, 99) < chance;
}

template <typename Value>
Value any_of(const std::vector<Value>& values) {
  return values[from_range(0, std::ssize(values) - 1)];
}

template <typename Value>
Value weighted(const std::vector<std::pair<int, Value>>& choices) {
  int total = 0;
  for (const auto& [weight, value] : choices) total += weight;
  std::int64_t drawn = from_range(0, total - 1);
  return std::ranges::find_if(choices, [&](const auto& each) { return (drawn -= each.first) < 0; })
      ->second;
}

// Logic is judged in float64, so that gets over half of the cases.
Dtype draw_dtype(const Space& space) {
  if (space.autocast && percent(60)) return Dtype::float32;
  std::vector<std::pair<int, Dtype>> choices{
      {55, Dtype::float64}, {25, Dtype::float32}, {12, Dtype::float16}, {8, Dtype::bfloat16}};
  std::erase_if(choices,
                [&](const auto& choice) { return !has_item(space.dtypes, choice.second); });
  return weighted(choices);
}

int draw_world_size(const Space& space) {
  const std::span<const int> sizes = space.usual_world_sizes();
  if (percent(50)) return sizes[from_range(0, std::ssize(sizes) - 1)];
  const auto first_several = std::ranges::upper_bound(sizes, 1);
  const auto small = std::min<std::int64_t>(3, sizes.end() - first_several);
  return small == 0 ? 1 : first_several[from_range(0, small - 1)];
}

// Few world sizes have room for two axes, so those get a share of their own.  Returns the size of
// `dp`.
int draw_mesh(const Space& space, Case& test_case) {
  int ranks = draw_world_size(space);
  if (space.signature.mesh.empty()) return ranks;
  const int roomy = weighted<int>({{6, 4}, {2, 6}, {2, 8}});
  if (space.signature.mesh.size() > 1 && percent(30) &&
      has_item(space.usual_world_sizes(), roomy)) {
    ranks = roomy;
  }
  test_case.axes = space.signature.mesh;
  int shards = 1;
  for (const auto& [axis, size] : any_of(meshes_of(space, ranks))) {
    (axis == kDataAxis ? shards : test_case.axis_sizes[axis]) = size;
  }
  return shards;
}

int draw_rows(const Space& space) {
  const std::int64_t count = std::ssize(space.usual_row_counts());
  const auto among =
      space.rows_chosen ? count : weighted<std::int64_t>({{80, 4}, {17, 9}, {3, count}});
  return space.rows[from_range(0, std::min(among, count) - 1)];
}

std::vector<int> draw_shards(const Space& space, int ranks, bool uneven) {
  std::vector<int> shards(ranks, draw_rows(space));
  if (!uneven) return shards;
  if (percent(70)) std::ranges::generate(shards, [&] { return draw_rows(space); });
  // As the last batch of an epoch has it.
  shards.back() = draw_rows(space);
  if (!space.empty || !percent(40)) return shards;
  shards[from_range(0, ranks - 1)] = 0;
  for (int& rows : shards) rows = percent(15) ? 0 : rows;
  return shards;
}

void draw_steps(const Space& space, Case& test_case) {
  const int ranks = draw_mesh(space, test_case);
  const bool uneven = space.uneven && percent(55);
  const int most_steps = std::min(space.max_steps, space.usual_steps);
  const std::int64_t steps = most_steps > 1 && percent(45) ? from_range(2, most_steps) : 1;
  for (std::int64_t step = 0; step < steps; ++step) {
    const bool repeats = step > 0 && (space.fixed_rows || percent(25));
    test_case.steps.push_back(
        {.rows = repeats ? test_case.rows() : draw_shards(space, ranks, uneven),
         .eval = space.signature.is_layer() && percent(step == 0 ? 12 : 30)});
  }
  number_rows(test_case);
  std::vector<int> divisors;
  for (int size = 1; size <= ranks; ++size) {
    if (ranks % size == 0) divisors.push_back(size);
  }
  if (!space.groups || !percent(55)) return;
  const bool has_proper_divisor = divisors.size() > 2;
  test_case.group_size = has_proper_divisor && percent(70)
                             ? divisors[from_range(1, std::ssize(divisors) - 2)]
                             : any_of(divisors);
}

std::int64_t draw_dim(const Domain& domain, bool chosen) {
  if (!domain.listed.empty()) return std::get<std::int64_t>(any_of(domain.listed));
  const auto low = static_cast<std::int64_t>(domain.low);
  const auto high = static_cast<std::int64_t>(domain.high);
  if (chosen) return from_range(low, high);
  using Span = std::pair<std::int64_t, std::int64_t>;
  const Span usual{low + 1, low + 7};
  // A dim that may be huge is a length, not a width, and the other dims multiply it.
  const Span span =
      high > kHuge
          ? weighted<Span>({{15, {low, low}}, {80, {low + 1, low + 3}}, {5, {low, 40}}})
          : weighted<Span>(
                {{6, {low, low}}, {66, usual}, {13, {low, 40}}, {9, {63, 66}}, {6, {low, high}}});
  return span.second > high || span.first < low ? from_range(low, std::min(high, usual.second))
                                                : from_range(span.first, span.second);
}

// One huge dim, under as little else as may be.
void make_huge(const Space& space, const std::string& dim, Case& test_case) {
  constexpr int kMostRanks = 3;
  for (auto& [name, size] : test_case.dims) {
    size = std::get<std::int64_t>(simplest(space.dims.at(name)));
  }
  const int ranks =
      nearest(space.world_sizes, std::min(test_case.size_of_axis(kDataAxis), kMostRanks));
  test_case.steps = {{.rows = std::vector(ranks, space.rows.front())}};
  test_case.group_size = 0;
  number_rows(test_case);
  if (has_item(space.dtypes, Dtype::float16) && percent(50)) set_dtype(test_case, Dtype::float16);
  test_case.dims[dim] =
      from_range(kHuge / ranks, static_cast<std::int64_t>(space.dims.at(dim).high) / ranks);
}

// What is usual for a dim is then usual for each of its pieces.
void fit_dims_to_mesh(const Space& space, Case& test_case) {
  constexpr int kLargestUsualDim = 8;
  const bool uneven = is_uneven(test_case) || (space.uneven && percent(35));
  const Signature& signature = space.signature;
  if (!signature.row_dim.empty() && !space.dims_chosen.contains(signature.row_dim)) {
    test_case.dims[signature.row_dim] = total_rows(test_case.rows());
  }
  Case drawn = test_case;
  for_each_split(signature, drawn, [&](const Extent& extent, const Split& split) {
    const auto* name = std::get_if<std::string>(&extent);
    if (name == nullptr || *name == signature.row_dim || space.dims_chosen.contains(*name) ||
        split.size > kLargestUsualDim) {
      return;
    }
    const std::int64_t divisor = divisor_of(split, mesh_of(drawn));
    const std::int64_t size = divisor * ((split.size + 1) / 2);
    test_case.dims[*name] = std::get<std::int64_t>(
        nearest(space.dims.at(*name),
                static_cast<double>(size - (uneven ? from_range(0, divisor - 1) : 0))));
  });
  fit_to_mesh(space, drawn, test_case, !uneven);
}

void draw_dims(const Space& space, Case& test_case) {
  for (const auto& [name, domain] : space.dims) {
    test_case.dims[name] = draw_dim(domain, space.dims_chosen.contains(name));
  }
  if (!test_case.axes.empty()) fit_dims_to_mesh(space, test_case);
  for (const auto& [name, domain] : space.dims) {
    if (domain.high > kHuge && !space.dims_chosen.contains(name) && percent(1)) {
      make_huge(space, name, test_case);
    }
  }
}

Option draw_option(const Domain& domain) {
  if (!domain.listed.empty()) return any_of(domain.listed);
  if (domain.whole) return draw_dim(domain, false);
  if (!domain.usual.empty() && percent(40)) return any_of(domain.usual);
  if (percent(12)) return percent(50) ? domain.low : domain.high;
  constexpr std::int64_t kSteps = 1 << 20;
  const double along = static_cast<double>(from_range(0, kSteps)) / kSteps;
  const double value = domain.low > 0 ? domain.low * std::pow(domain.high / domain.low, along)
                                      : std::lerp(domain.low, domain.high, along);
  return std::clamp(value, domain.low, domain.high);
}

Recipe draw_recipe() {
  return weighted<Recipe>({{55, Recipe::gaussian},
                           {14, Recipe::aligned},
                           {8, Recipe::duplicates},
                           {7, Recipe::near_duplicates},
                           {6, Recipe::one_hot},
                           {10, Recipe::large_mean}});
}

Layout draw_layout(bool upstream) {
  return weighted<Layout>({{60, Layout::contiguous},
                           {14, Layout::transposed},
                           {12, Layout::sliced},
                           {10, Layout::channels_last},
                           {upstream ? 12 : 0, Layout::broadcast}});
}

void draw_inputs(const Space& space, Case& test_case) {
  const Recipe common = draw_recipe();
  bool has_data = false;
  for (const Input& input : space.signature.inputs) {
    if (!input.is_tensor() || input.is_scalar()) continue;
    Values& values = test_case.inputs[input.name];
    if (input.kind != Input::Kind::rows && input.kind != Input::Kind::tensor) continue;
    // After the first, tensors with a layout are mostly weights.
    const bool is_weight = input.has_layout() && has_data;
    has_data = true;
    values.recipe = percent(85) ? (is_weight ? Recipe::gaussian : common) : draw_recipe();
    if (space.strided) values.layout = draw_layout(false);
    if (values.layout == Layout::channels_last &&
        input.dims.size() < (input.form.merges_first_dim || input.has_layout() ? 3 : 2)) {
      values.layout = Layout::contiguous;
    }
  }
  if (space.signature.output != Signature::Output::loss) {
    test_case.upstream_layout = draw_layout(true);
  }
}

int draw_node_size(int ranks) {
  if (ranks == 1 || !percent(25)) return 0;
  std::vector<int> divisors;
  for (int size = 2; size < ranks; ++size) {
    if (ranks % size == 0) divisors.push_back(size);
  }
  return divisors.empty() || percent(15) ? 1 : any_of(divisors);
}

Case draw_case(const Space& space) {
  constexpr std::int64_t kLargestSeed = 0xffffffff;
  Case test_case;
  test_case.dtype = draw_dtype(space);
  test_case.mixed_precision =
      is_half(test_case.dtype) && space.allows_mixed_precision() && percent(50);
  if (test_case.dtype == Dtype::float32) test_case.autocast = space.autocast;
  draw_steps(space, test_case);
  draw_dims(space, test_case);
  for (const auto& [name, domain] : space.options) test_case.options[name] = draw_option(domain);
  draw_inputs(space, test_case);
  test_case.seed = from_range(0, kLargestSeed);
  test_case.schedule = percent(30) ? 0 : from_range(1, kLargestSeed);
  if (space.has_nodes) test_case.node_size = draw_node_size(test_case.world_size());
  return test_case;
}

}  // namespace

bool is_needlessly_large(const Space& space, const Case& test_case) {
  constexpr double kUsualElements = 1 << 18;
  // Each rank may gather them all.
  const double copies = std::max(1.0, static_cast<double>(test_case.world_size()) / kManyRanks);
  return !space.rows_chosen && input_elements(space.signature, test_case) * copies > kUsualElements;
}

Case generate_case(const Space& space, std::uint64_t seed, int index,
                   const std::function<bool(const Case&)>& wanted) {
  constexpr int kAttempts = 1000;
  constexpr int kAttemptsAtUsualSize = 8;
  const rc::Gen<Case> cases = rc::gen::exec([&] { return draw_case(space); });
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const rc::Random random(Random(seed).at(index).at(attempt).next());
    Case test_case = cases(random, rc::kNominalSize).value();
    // With many ranks, most cases are large.
    const int tries = kAttemptsAtUsualSize * (1 + (test_case.world_size() / kManyRanks));
    if (attempt < tries && is_needlessly_large(space, test_case)) continue;
    if (attempt < kAttemptsAtUsualSize) {
      go_beyond_usual_if_due(space, index, Random(seed).at(index).at(attempt), test_case);
    }
    if (space.contains(test_case) && (!wanted || wanted(test_case))) return test_case;
  }
  throw EmptySpace(
      "its ranges leave no case that the reference is defined on, within the size limits; widen "
      "the rows or world sizes, or narrow the dims");
}

}  // namespace rankcheck
