#include "harness/search/shrink_passes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/case/edit.h"
#include "harness/case/shape.h"
#include "harness/case/values.h"
#include "harness/plan/mesh_space.h"
#include "harness/search/simplicity.h"

namespace rankcheck {
namespace {

using Cases = std::vector<Case>;

// From `low` up to just below `value`: its first neighbours; the powers of two that divide it, for
// a fault on an aligned path; and then ever smaller cuts.
std::vector<std::int64_t> descent(std::int64_t low, std::int64_t value) {
  std::vector<std::int64_t> smaller;
  for (std::int64_t near = low; near < std::min(low + 3, value); ++near) smaller.push_back(near);
  for (std::int64_t power = 4; power < value && value % power == 0; power *= 2) {
    if (power >= low) smaller.push_back(power);
  }
  for (std::int64_t cut = (value - low) / 2; cut > 0; cut /= 2) smaller.push_back(value - cut);
  return smaller;
}

Case with_shards(Case test_case, const std::vector<int>& rows) {
  for (int step = 0; step < std::ssize(test_case.steps); ++step) {
    resize_shards(test_case, step, rows);
  }
  return test_case;
}

// Every split of a few rows over up to three ranks. Beyond that, those with one odd rank.
std::vector<std::vector<int>> tiny_shards(const Space& space, int ranks) {
  constexpr int kEnumeratedRanks = 3;
  std::vector<int> sizes(space.rows.begin(),
                         space.rows.begin() + std::min<std::ptrdiff_t>(3, std::ssize(space.rows)));
  std::vector<std::vector<int>> all;
  all.reserve(sizes.size());
  for (const int size : sizes) all.emplace_back(ranks, size);
  if (!space.uneven) return all;
  if (space.empty) sizes.insert(sizes.begin(), 0);
  if (ranks > 2) sizes.resize(std::min<std::size_t>(sizes.size(), space.empty ? 3 : 2));
  std::vector<std::vector<int>> splits{std::vector(ranks, space.rows.front())};
  for (int rank = ranks <= kEnumeratedRanks ? 0 : ranks - 1; rank < ranks; ++rank) {
    std::vector<std::vector<int>> varied;
    for (const std::vector<int>& split : splits) {
      for (const int size : sizes) varied.emplace_back(split)[rank] = size;
    }
    splits = std::move(varied);
  }
  all.insert(all.end(), splits.begin(), splits.end());
  return all;
}

// Greedy steps miss a minimum that needs several changes at once, as [2, 4] to [1, 2] does.
Cases jump_to_tiny_shards(const Space& space, const Case& test_case) {
  constexpr int kMostRanks = 8;
  Cases all;
  // On a mesh the rows lie along `dp` alone, whose size is the next pass's affair.
  for (const int ranks : test_case.axes.empty() ? space.world_sizes
                                                : std::vector{test_case.size_of_axis(kDataAxis)}) {
    if (ranks > std::min(test_case.world_size(), kMostRanks)) break;
    std::vector<int> group_sizes{0};
    for (int size = 1; test_case.group_size > 0 && size <= ranks; ++size) {
      if (ranks % size == 0) group_sizes.push_back(size);
    }
    for (const std::vector<int>& rows : tiny_shards(space, ranks)) {
      for (const int size : group_sizes) {
        all.emplace_back(with_shards(test_case, rows)).group_size = size;
      }
    }
  }
  std::ranges::stable_sort(all,
                           [&](const Case& a, const Case& b) { return is_simpler(space, a, b); });
  return all;
}

Cases shrink_mesh(const Space& space, const Case& test_case) {
  constexpr int kMostEnumerated = 8;
  Cases all;
  if (test_case.axes.empty()) return all;
  for (const int ranks : space.world_sizes) {
    if (ranks > std::min(test_case.world_size(), kMostEnumerated)) break;
    for (const Mesh& mesh : meshes_of(space, ranks)) set_mesh(all.emplace_back(test_case), mesh);
  }
  for (const std::string& axis : test_case.axes) {
    for (const std::int64_t size : descent(1, test_case.size_of_axis(axis))) {
      set_axis(all.emplace_back(test_case), axis, static_cast<int>(size));
    }
  }
  return all;
}

// Fewer axes may need more rows, and fewer rows may need larger dims.
Cases trade_sizes(const Space& space, const Case& test_case) {
  Case traded = test_case;
  for (const Input& input : space.signature.inputs) {
    for (const std::string& option : input.form.shape_options) {
      traded.options[option] = simplest(space.options.at(option));
    }
  }
  Cases all = traded == test_case ? Cases() : jump_to_tiny_shards(space, traded);
  traded = test_case;
  for (auto& [name, size] : traded.dims) {
    if (size == 1) size = std::get<std::int64_t>(nearest(space.dims.at(name), 2));
  }
  if (traded != test_case) {
    std::ranges::move(jump_to_tiny_shards(space, traded), std::back_inserter(all));
  }
  return all;
}

Cases drop_steps(const Space& /*space*/, const Case& test_case) {
  Cases all;
  if (test_case.steps.size() == 1) return all;
  for (const Step& step : test_case.steps) all.emplace_back(test_case).steps = {step};
  for (int step = 0; step < std::ssize(test_case.steps); ++step) {
    std::vector<Step>& steps = all.emplace_back(test_case).steps;
    steps.erase(steps.begin() + step);
  }
  return all;
}

Cases drop_ranks(const Space& space, const Case& test_case) {
  constexpr int kTriedOneByOne = 16;
  Cases all;
  if (!test_case.axes.empty()) return shrink_mesh(space, test_case);
  std::vector<std::int64_t> sizes = descent(1, test_case.world_size());
  for (std::int64_t& size : sizes) size = nearest(space.world_sizes, static_cast<int>(size));
  for (const std::int64_t size : sizes) {
    Case& fewer = all.emplace_back(test_case);
    while (fewer.world_size() > size) remove_rank(fewer, fewer.world_size() - 1);
  }
  // Two nodes of two ranks are the smallest world in which no two of a rank's numbers are equal.
  if (constexpr int kTwoPairs = 4; test_case.nodes() > 1 && test_case.world_size() > kTwoPairs) {
    Case& pairs = all.emplace_back(test_case);
    while (pairs.world_size() > kTwoPairs) remove_rank(pairs, pairs.world_size() - 1);
    pairs.node_size = 2;
  }
  for (int rank = 0;
       test_case.world_size() > 1 && rank < std::min(test_case.world_size(), kTriedOneByOne);
       ++rank) {
    remove_rank(all.emplace_back(test_case), rank);
  }
  return all;
}

Cases drop_rows(const Space& space, const Case& test_case) {
  Cases all;
  for (int step = 0; step < std::ssize(test_case.steps); ++step) {
    const std::vector<int>& rows = test_case.steps[step].rows;
    const auto propose = [&](const std::vector<int>& fewer) {
      resize_shards(all.emplace_back(test_case), step, fewer);
      if (test_case.steps.size() > 1) all.push_back(with_shards(test_case, fewer));
    };
    for (const std::int64_t most : descent(space.rows.front(), std::ranges::max(rows))) {
      std::vector<int> capped = rows;
      for (int& each : capped) each = std::min(each, nearest(space.rows, static_cast<int>(most)));
      propose(capped);
    }
    for (std::size_t rank = 0; space.uneven && rank < rows.size(); ++rank) {
      for (const std::int64_t count : descent(0, rows[rank])) {
        std::vector<int> fewer = rows;
        fewer[rank] = static_cast<int>(count);
        propose(fewer);
      }
    }
  }
  return all;
}

// A failure that needs many elements keeps them, in its largest dim, while rows and ranks go.
Cases fold_into_largest_dim(const Space& space, const Case& test_case) {
  constexpr std::int64_t kMany = 1024;
  const auto largest =
      std::ranges::max_element(test_case.dims, {}, [](const auto& dim) { return dim.second; });
  if (largest == test_case.dims.end() || largest->second < kMany) return {};
  Cases all = jump_to_tiny_shards(space, test_case);
  std::erase_if(all, is_uneven);
  for (Case& folded : all) {
    std::int64_t& size = folded.dims[largest->first];
    size = std::get<std::int64_t>(
        nearest(space.dims.at(largest->first),
                std::ceil(static_cast<double>(size) * most_rows(test_case) / most_rows(folded))));
  }
  return all;
}

std::vector<Option> simpler_values(const Domain& domain, const Option& value) {
  if (!domain.listed.empty()) return domain.listed;
  const double number = as_number(value).value_or(0);
  if (domain.whole) {
    const auto sizes =
        descent(static_cast<std::int64_t>(domain.low), static_cast<std::int64_t>(number));
    return {sizes.begin(), sizes.end()};
  }
  std::vector<Option> values{simplest(domain), domain.low, domain.high};
  values.insert(values.end(), domain.usual.begin(), domain.usual.end());
  for (const int digits : {1, 2, 3}) {
    values.emplace_back(std::stod(fmt::format("{:.{}g}", number, digits)));
  }
  return values;
}

Cases narrow_dims(const Space& space, const Case& test_case) {
  Cases all;
  for (const auto& [name, domain] : space.dims) {
    for (const Option& size : simpler_values(domain, test_case.dims.at(name))) {
      Case narrower = test_case;
      narrower.dims[name] = std::get<std::int64_t>(size);
      all.push_back(narrower);
      // A single column is contiguous under any order of the axes, but not with gaps.
      if (narrower.dims[name] > 1) continue;
      const auto with_gaps = [](Layout& layout) {
        layout = layout == Layout::contiguous ? layout : Layout::sliced;
      };
      with_gaps(narrower.upstream_layout);
      for (auto& [input, values] : narrower.inputs) with_gaps(values.layout);
      all.push_back(narrower);
    }
  }
  return all;
}

Cases simplify_options(const Space& space, const Case& test_case) {
  Cases all;
  for (const auto& [name, domain] : space.options) {
    for (const Option& value : simpler_values(domain, test_case.options.at(name))) {
      all.emplace_back(test_case).options[name] = value;
    }
  }
  return all;
}

Cases simplify_settings(const Space& space, const Case& test_case) {
  Cases all;
  const auto next = [&]() -> Case& { return all.emplace_back(test_case); };
  for (const Dtype dtype : space.dtypes) set_dtype(next(), dtype);
  next().mixed_precision = false;
  next().autocast.reset();
  for (int size = 0; size < test_case.node_size; ++size) next().node_size = size;
  for (int size = 0; size < test_case.group_size; ++size) next().group_size = size;
  for (std::size_t step = 0; step < test_case.steps.size(); ++step) next().steps[step].eval = false;
  for (const Layout layout : {Layout::contiguous, Layout::transposed}) {
    next().upstream_layout = layout;
    for (const auto& [name, values] : test_case.inputs) next().inputs[name].layout = layout;
  }
  for (const auto& [name, values] : test_case.inputs) {
    if (is_special(values.recipe)) next().inputs[name].recipe = Recipe::gaussian;
  }
  for (const std::uint32_t schedule : {0U, 1U, 2U, 3U}) next().schedule = schedule;
  return all;
}

// Writes an input's numbers out, for the rows in their order.
Case with_numbers_listed(const Space& space, Case test_case, Recipe recipe, bool rounded) {
  const std::vector<int> ids = row_ids(test_case);
  for (const Input& input : space.signature.inputs) {
    if (!test_case.inputs.contains(input.name)) continue;
    Case source = test_case;
    if (recipe != Recipe::listed &&
        (input.kind == Input::Kind::rows || input.kind == Input::Kind::tensor)) {
      source.inputs[input.name].recipe = recipe;
    }
    std::vector<std::vector<double>> numbers;
    for (int row = 0; row < (input.is_split() ? std::ssize(ids) : 1); ++row) {
      const bool by_position =
          source.inputs[input.name].recipe == recipe && recipe != Recipe::listed;
      const int id = !input.is_split() || by_position ? row : ids[row];
      numbers.push_back(item_values(space.signature, input, source, id));
      for (double& number : numbers.back()) number = rounded ? std::round(number) + 0.0 : number;
    }
    test_case.inputs[input.name].recipe = Recipe::listed;
    test_case.inputs[input.name].numbers = std::move(numbers);
  }
  number_rows(test_case);
  return test_case;
}

constexpr double kMostListedElements = 96;

Cases list_numbers(const Space& space, const Case& test_case) {
  if (input_elements(space.signature, test_case) * static_cast<double>(test_case.steps.size()) >
      kMostListedElements) {
    return {};
  }
  return {with_numbers_listed(space, test_case, Recipe::one_hot, false),
          with_numbers_listed(space, test_case, Recipe::listed, true),
          with_numbers_listed(space, test_case, Recipe::listed, false)};
}

Cases simplify_numbers(const Space& space, const Case& test_case) {
  Cases all;
  if (input_elements(space.signature, test_case) > kMostListedElements) return all;
  for (const auto& [name, values] : test_case.inputs) {
    for (std::size_t row = 0; row < values.numbers.size(); ++row) {
      for (std::size_t i = 0; i < values.numbers[row].size(); ++i) {
        // Ones stay: rows of zeros are simple, but show nothing.
        if (values.numbers[row][i] == 1) continue;
        for (const double number : {0.0, 1.0, -1.0, std::round(values.numbers[row][i])}) {
          all.emplace_back(test_case).inputs[name].numbers[row][i] = number;
        }
      }
    }
  }
  return all;
}

}  // namespace

std::span<const ShrinkPass> structure_passes() {
  // Settings come first: they make the failure easy to see, so that smaller cases still show it.
  static constexpr std::array<ShrinkPass, 9> kPasses{
      simplify_settings, drop_steps, simplify_options, jump_to_tiny_shards, fold_into_largest_dim,
      drop_ranks,        drop_rows,  narrow_dims,      trade_sizes};
  return kPasses;
}

std::span<const ShrinkPass> value_passes() {
  static constexpr std::array<ShrinkPass, 2> kPasses{list_numbers, simplify_numbers};
  return kPasses;
}

}  // namespace rankcheck
