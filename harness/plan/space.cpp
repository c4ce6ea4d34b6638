#include "harness/plan/space.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/base/text.h"
#include "harness/case/limits.h"
#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "harness/plan/mesh_space.h"

namespace rankcheck {
namespace {

constexpr int kUsualWorldSize = 8;
constexpr int kDefaultWorldSize = 16;
constexpr int kUsualExtraRows = 39;
constexpr int kDefaultExtraRows = 135;  // Two ranks then hold over 256.
constexpr int kDefaultDim = 160;        // Past 64 and 128, where kernels change their blocking.
constexpr int kUsualSteps = 3;
constexpr int kDefaultSteps = 12;

std::vector<int> counting(int first, int last) {
  std::vector<int> numbers(last - first + 1);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

template <typename Value>
std::vector<Value> sorted(std::vector<Value> values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

// What both allow, where an empty list allows everything.
template <typename Value>
std::vector<Value> narrowed(const std::vector<Value>& declared, std::vector<Value> asked,
                            const std::vector<Value>& otherwise) {
  if (asked.empty()) return sorted(declared.empty() ? otherwise : declared);
  std::erase_if(asked,
                [&](Value value) { return !declared.empty() && !has_item(declared, value); });
  return sorted(asked);
}

std::optional<Domain> intersection(const Domain& a, const Domain& b) {
  if (a.listed.empty() && b.listed.empty()) {
    Domain both = a;
    both.low = std::max(a.low, b.low);
    both.high = std::min(a.high, b.high);
    return both.low <= both.high ? std::optional(both) : std::nullopt;
  }
  Domain both = a.listed.empty() ? b : a;
  std::erase_if(both.listed, [&](const Option& v) { return !a.contains(v) || !b.contains(v); });
  return both.listed.empty() ? std::nullopt : std::optional(both);
}

std::vector<Option> ends_of(const Domain& domain) {
  return domain.listed.empty() ? std::vector<Option>{domain.low, domain.high} : domain.listed;
}

// A range may be replaced by any numbers of its kind; a list only by a part of itself.
Domain replaced(const std::string& what, const Domain& original, Domain wanted) {
  if (wanted.listed.empty() && !(wanted.low <= wanted.high)) {
    throw UsageError(fmt::format("{} is the empty range ({}, {}); put the lower bound first", what,
                                 wanted.low, wanted.high));
  }
  if (!original.listed.empty()) {
    const auto both = intersection(original, wanted);
    if (!both || both->listed.size() < wanted.listed.size()) {
      throw UsageError(fmt::format("{} must be among {}", what, describe(original)));
    }
    return *both;
  }
  for (const Option& end : ends_of(wanted)) {
    const double number = as_number(end).value_or(std::nan(""));
    const bool fits = original.whole ? number == std::floor(number) && number >= original.low &&
                                           number <= static_cast<double>(limits::kElements)
                                     : std::isfinite(number) && (original.low <= 0 || number > 0);
    if (fits) continue;
    throw UsageError(fmt::format(
        "{} cannot be {}; it takes {}", what, name_of(end),
        original.whole ? fmt::format("whole numbers from {} to {}", original.low, limits::kElements)
                       : fmt::format("numbers such as {}", describe(original))));
  }
  wanted.whole = original.whole;
  for (Option& value : wanted.listed) {
    const double number = as_number(value).value_or(0);
    value = original.whole ? Option(static_cast<std::int64_t>(number)) : Option(number);
  }
  if (original.whole) std::ranges::sort(wanted.listed);
  std::ranges::copy_if(original.usual, std::back_inserter(wanted.usual),
                       [&](double usual) { return wanted.contains(usual); });
  return wanted;
}

void add_default_domains(Space& space) {
  space.dims = space.signature.dims;
  space.options = space.signature.options;
  for (const Input& input : space.signature.inputs) {
    // Tokens need one value beside the pad.
    if (const auto* name = std::get_if<std::string>(&input.classes)) {
      space.dims.emplace(*name, whole_between(input.pad ? 2 : 1, kDefaultDim));
    }
    if (input.domain && input.dims.empty()) space.options.emplace(input.name, *input.domain);
  }
  const Signature& signature = space.signature;
  if (!signature.row_dim.empty()) {
    space.dims.emplace(signature.row_dim, whole_between(1, limits::kTotalRows));
  }
  const auto add_dims = [&](const Input& input) {
    for (const Extent& extent : input.dims) {
      if (const auto* name = std::get_if<std::string>(&extent)) {
        space.dims.emplace(*name, whole_between(1, kDefaultDim));
      }
    }
  };
  std::ranges::for_each(signature.layouts, add_dims);
  if (!signature.layouts.empty()) space.dims.erase(std::get<std::string>(kAnySize));
  std::ranges::for_each(signature.inputs, add_dims);
  if (signature.result) add_dims(*signature.result);
}

// A name is taken under either keyword: whether `k` is a dim or an option is not the user's care.
void apply_declared(const std::string& keyword, const std::map<std::string, Domain>& declared,
                    Space& space) {
  for (const auto& [name, domain] : declared) {
    auto& domains = space.dims.contains(name) ? space.dims : space.options;
    if (!domains.contains(name)) {
      throw UsageError(fmt::format(
          "{} names '{}', which this subject lacks; its dims are [{}] and its options [{}]",
          keyword, name, fmt::join(keys_of(space.dims), ", "),
          fmt::join(keys_of(space.options), ", ")));
    }
    domains[name] = replaced(fmt::format("{}[\"{}\"]", keyword, name), domains[name], domain);
    if (space.dims.contains(name)) space.dims_chosen.insert(name);
  }
}

void apply_asked_dims(const std::map<std::string, Domain>& asked, Space& space) {
  for (const auto& [name, domain] : asked) {
    if (!space.dims.contains(name)) continue;
    Domain allowed = space.dims[name];
    if (space.dims_chosen.insert(name).second) allowed.high = limits::kElements;
    const auto both = intersection(allowed, domain);
    if (!both) {
      throw EmptySpace(fmt::format("--dims asks for {} = {}, but it takes {}", name,
                                   describe(domain), describe(allowed)));
    }
    space.dims[name] = *both;
  }
}

void choose_world_sizes(const Declaration& declaration, const Ranges& ranges, Space& space) {
  for (const int size : declaration.world_sizes) {
    if (size >= 1 && size <= limits::kWorldSize) continue;
    throw UsageError(fmt::format("world_sizes holds {}; write sizes from 1 to {}, such as [2, 4]",
                                 size, limits::kWorldSize));
  }
  space.world_sizes =
      narrowed(declaration.world_sizes, ranges.world_sizes, counting(1, kDefaultWorldSize));
  if (declaration.world_sizes.empty() && ranges.world_sizes.empty()) {
    space.usual_ranks = kUsualWorldSize;
  }
  if (space.world_sizes.empty()) {
    throw EmptySpace(fmt::format("--world-sizes asks for {}, but it declares world_sizes {}",
                                 spoken_ranges(sorted(ranges.world_sizes)),
                                 spoken_ranges(sorted(declaration.world_sizes))));
  }
}

void choose_axes(const Declaration& declaration, const Ranges& ranges, Space& space) {
  const Axes axes = space.signature.mesh.empty() ? Axes{kDataAxis} : space.signature.mesh;
  for (const auto& [axis, sizes] : declaration.mesh_sizes) {
    space.axes[axis] =
        replaced(fmt::format("mesh[\"{}\"]", axis), whole_between(1, limits::kWorldSize), sizes);
  }
  for (const auto& [axis, asked] : ranges.mesh) {
    if (!has_item(axes, axis)) continue;
    Domain& sizes = space.axes.try_emplace(axis, asked).first->second;
    const std::optional<Domain> both = intersection(sizes, asked);
    if (!both) {
      throw EmptySpace(fmt::format("--mesh asks for {} = {}, but it takes {}", axis,
                                   describe(asked), describe(sizes)));
    }
    sizes = *both;
  }
  if (space.axes.empty()) return;
  const bool is_free = declaration.world_sizes.empty() && ranges.world_sizes.empty();
  const auto has_no_mesh = [&](int ranks) { return meshes_of(space, ranks).empty(); };
  if (is_free && (space.axes.size() == axes.size() ||
                  std::ranges::all_of(space.usual_world_sizes(), has_no_mesh))) {
    // The axes say how large the world is. Any that they leave open is 1 or 2.
    int most = 1;
    for (const std::string& axis : axes) {
      const auto sizes = space.axes.find(axis);
      const Option largest = sizes == space.axes.end() ? Option(std::int64_t{2})
                                                       : nearest(sizes->second, limits::kWorldSize);
      most = std::min(most * static_cast<int>(*as_number(largest)), limits::kWorldSize);
    }
    space.world_sizes = counting(1, most);
    space.usual_ranks = INT_MAX;
  }
  std::erase_if(space.world_sizes, has_no_mesh);
  if (space.world_sizes.empty()) {
    throw EmptySpace(fmt::format("the sizes of its axes make none of its world sizes, up to {}",
                                 limits::kWorldSize));
  }
}

void choose_rows(const Declaration& declaration, const Ranges& ranges, Space& space) {
  const int least = declaration.min_rows;
  if (least < 1 || least > limits::kTotalRows) {
    throw UsageError(
        fmt::format("min_rows is {}; write a number from 1 to {}, and empty=True for ranks with "
                    "no rows",
                    least, limits::kTotalRows));
  }
  space.rows_chosen = !ranges.rows.empty();
  space.rows = space.rows_chosen ? sorted(ranges.rows) : counting(least, least + kDefaultExtraRows);
  if (!space.rows_chosen) space.usual_rows = least + kUsualExtraRows;
  space.empty = declaration.empty && (!space.rows_chosen || has_item(ranges.rows, 0));
  space.uneven = declaration.uneven || declaration.empty;
  std::erase_if(space.rows, [&](int rows) { return rows < least; });
  if (space.rows.empty()) {
    throw EmptySpace(fmt::format("--rows asks for {}, but it needs at least {} a rank",
                                 spoken_ranges(sorted(ranges.rows)), counted(least, "row")));
  }
  if (space.usual_world_sizes().back() * (space.rows_chosen ? space.rows.back() : least) >
      limits::kTotalRows) {
    throw EmptySpace(
        fmt::format("its largest case is past the limit of {} rows on all ranks "
                    "together; ask for fewer ranks or rows",
                    limits::kTotalRows));
  }
}

void choose_dtypes(const Declaration& declaration, const Ranges& ranges, Space& space) {
  space.dtypes = narrowed(declaration.dtypes, ranges.dtypes,
                          {Dtype::float64, Dtype::float32, Dtype::float16, Dtype::bfloat16});
  if (space.dtypes.empty()) {
    throw EmptySpace("--dtypes asks for none of the dtypes that it declares");
  }
  space.autocast = ranges.autocast;
  if (space.autocast && !has_item(space.dtypes, Dtype::float32)) {
    throw EmptySpace("--autocast applies to float32 cases, so the dtypes must include float32");
  }
}

bool rows_fit(const Space& space, const Case& test_case) {
  if (!space.uneven && is_uneven(test_case)) return false;
  // Then nothing has rows, or the user has given their number as a dim.
  const Signature& signature = space.signature;
  const bool follows_dims = signature.row_dim.empty()
                                ? std::ranges::none_of(signature.inputs, &Input::is_split)
                                : space.dims_chosen.contains(signature.row_dim);
  return std::ranges::all_of(test_case.steps, [&](const Step& step) {
    const int total = total_rows(step.rows);
    return total > 0 && total <= limits::kTotalRows &&
           (!space.fixed_rows || step.rows == test_case.rows()) &&
           std::ranges::all_of(step.rows, [&](int rows) {
             return rows == 0 ? space.empty
                              : follows_dims || std::ranges::binary_search(space.rows, rows);
           });
  });
}

}  // namespace

std::span<const int> Space::usual_world_sizes() const {
  return {world_sizes.begin(), std::ranges::upper_bound(world_sizes, usual_ranks)};
}

std::span<const int> Space::usual_row_counts() const {
  return {rows.begin(), std::ranges::upper_bound(rows, usual_rows)};
}

bool Space::contains(const Case& test_case) const {
  const bool arguments_fit =
      std::ranges::all_of(
          dims,
          [&](const auto& dim) { return dim.second.contains(test_case.dims.at(dim.first)); }) &&
      std::ranges::all_of(options, [&](const auto& option) {
        return option.second.contains(test_case.options.at(option.first));
      });
  return arguments_fit && mesh_fits(*this, test_case) &&
         has_item(world_sizes, test_case.world_size()) && has_item(dtypes, test_case.dtype) &&
         rows_fit(*this, test_case) && std::ssize(test_case.steps) <= max_steps &&
         (strided || !has_strided_input(test_case)) &&
         (!test_case.autocast || test_case.autocast == autocast) &&
         (test_case.group_size == 0 ||
          (groups && test_case.world_size() % test_case.group_size == 0)) &&
         input_elements(signature, test_case) <= limits::kElements &&
         (!signature.admits || signature.admits(test_case));
}

void Space::admit(const Case& test_case) {
  const auto widen = [](auto& values, auto value) {
    values.push_back(value);
    values = sorted(values);
  };
  const auto widen_domain = [](Domain& domain, const Option& value) {
    if (domain.contains(value)) return;
    const double number = as_number(value).value_or(0);
    if (!domain.listed.empty()) domain.listed.push_back(value);
    domain.low = std::min(domain.low, number);
    domain.high = std::max(domain.high, number);
  };
  for (int size = world_sizes.back() + 1; size < test_case.world_size(); ++size) {
    world_sizes.push_back(size);
  }
  widen(world_sizes, test_case.world_size());
  widen(dtypes, test_case.dtype);
  for (const Step& step : test_case.steps) {
    for (const int count : step.rows) {
      while (rows.back() < count) rows.push_back(rows.back() + 1);
      if (count > 0) widen(rows, count);
    }
  }
  for (auto& [name, domain] : dims) widen_domain(domain, test_case.dims.at(name));
  for (auto& [name, domain] : options) widen_domain(domain, test_case.options.at(name));
  for (auto& [axis, sizes] : axes) widen_domain(sizes, std::int64_t{test_case.size_of_axis(axis)});
  uneven = uneven || has_uneven_pieces(signature, test_case);
  empty = empty || has_empty_piece(signature, test_case);
  groups = groups || test_case.group_size > 0;
  strided = strided || has_strided_input(test_case);
  max_steps = std::max(max_steps, static_cast<int>(test_case.steps.size()));
}

bool Space::allows_mixed_precision() const {
  return signature.is_layer() || std::ranges::any_of(signature.inputs, &Input::is_scalar);
}

Space make_space(const Signature& signature, const Declaration& declaration, bool stateful,
                 const Ranges& ranges) {
  Space space{.signature = signature,
              .groups = declaration.groups,
              .strided = declaration.strided,
              .max_steps = stateful ? declaration.steps.value_or(kDefaultSteps) : 1,
              .usual_steps = declaration.steps.value_or(kUsualSteps),
              .fixed_rows = declaration.fixed_rows || !signature.row_dim.empty()};
  add_default_domains(space);
  apply_declared("dims", declaration.dims, space);
  apply_declared("options", declaration.options, space);
  apply_asked_dims(ranges.dims, space);
  choose_world_sizes(declaration, ranges, space);
  choose_axes(declaration, ranges, space);
  choose_rows(declaration, ranges, space);
  choose_dtypes(declaration, ranges, space);
  return space;
}

Option nearest(const Domain& domain, double wanted) {
  if (!domain.listed.empty()) {
    return *std::ranges::min_element(domain.listed, {}, [&](const Option& value) {
      return std::abs(as_number(value).value_or(HUGE_VAL) - wanted);
    });
  }
  const double number = std::clamp(wanted, domain.low, domain.high);
  return domain.whole ? Option(static_cast<std::int64_t>(std::llround(number))) : Option(number);
}

int nearest(const std::vector<int>& values, int wanted) {
  return *std::ranges::min_element(values, {}, [&](int value) { return std::abs(value - wanted); });
}

Option simplest(const Domain& domain) {
  if (!domain.listed.empty()) return domain.listed.front();
  return nearest(domain, domain.low < 0 ? 0 : 1);
}

std::string describe(const Domain& domain) {
  if (domain.listed.empty()) {
    return domain.low == domain.high ? name_of(domain.low)
                                     : name_of(domain.low) + " to " + name_of(domain.high);
  }
  std::vector<std::string> names;
  names.reserve(domain.listed.size());
  for (const Option& value : domain.listed) names.push_back(name_of(value));
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace rankcheck
