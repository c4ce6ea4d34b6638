#include "harness/mutation/needs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include "harness/base/text.h"
#include "harness/case/edit.h"
#include "harness/case/names.h"
#include "harness/case/shape.h"
#include "harness/oracle/neutralise.h"
#include "harness/plan/mesh_space.h"

namespace rankcheck {
namespace {

using Edit = std::function<void(Case&)>;

// False if the edit spoils the kill. One that does not apply leaves the killer as it is.
bool adopt(const Space& declared, Case& killer, const Edit& edit, const Kills& kills) {
  Case edited = killer;
  edit(edited);
  fit_edited(declared, killer, edited);
  if (edited == killer) return true;
  if (!declared.contains(edited) || !kills(edited)) return false;
  killer = edited;
  return true;
}

Edit with_ranks(int ranks) {
  return [ranks](Case& test_case) {
    if (test_case.world_size() == ranks) return;
    if (!test_case.axes.empty()) {
      const std::string axis = sole_axis(test_case);
      if (!axis.empty()) set_axis(test_case, axis, ranks);
      return;
    }
    if (test_case.group_size > 0) test_case.group_size = ranks % 2 == 0 && ranks > 2 ? 2 : 1;
    for (Step& step : test_case.steps) {
      const int most = std::ranges::max(step.rows);
      step.rows.resize(ranks, most);
      if (total_rows(step.rows) == 0) step.rows.back() = most;
    }
    number_rows(test_case);
  };
}

Edit with_rows(const std::vector<int>& allowed) {
  return [&allowed](Case& test_case) {
    for (int step = 0; step < std::ssize(test_case.steps); ++step) {
      std::vector<int> rows = test_case.steps[step].rows;
      for (int& each : rows) each = each == 0 ? 0 : nearest(allowed, each);
      resize_shards(test_case, step, rows);
    }
  };
}

}  // namespace

std::vector<std::string> needs_of(const Space& declared, Case& killer, const Kills& kills) {
  static const std::map<Trait, std::string> names{
      {Trait::values, "special values"}, {Trait::dtype, "a low dtype"},
      {Trait::layout, "strides"},        {Trait::steps, "more steps or eval mode"},
      {Trait::groups, "subgroups"},      {Trait::empty, "an empty rank"},
      {Trait::uneven, "uneven shards"},  {Trait::axis, ""}};
  std::vector<std::string> needs;
  for (const Neutraliser& neutraliser : neutralisers(declared)) {
    const auto name = names.find(neutraliser.trait);
    if (name == names.end() || has_item(needs, name->second)) continue;
    const auto edit = [&](Case& each) { neutraliser.apply(each, 0); };
    const bool is_needed = !adopt(declared, killer, edit, kills);
    if (is_needed && neutraliser.trait != Trait::axis) needs.push_back(name->second);
  }
  constexpr int kMostCounted = 3;
  for (int ranks = 1; ranks < killer.world_size() && ranks <= kMostCounted; ++ranks) {
    adopt(declared, killer, with_ranks(ranks), kills);
  }
  if (killer.world_size() > 1 && sole_axis(killer).empty()) needs.emplace_back("several axes");
  if (killer.world_size() > kMostCounted) {
    needs.insert(needs.begin(), "more ranks");
  } else if (killer.world_size() > 1) {
    needs.insert(needs.begin(), counted(killer.world_size(), "rank"));
  }
  return needs;
}

std::vector<std::string> flags_to_reach(const Space& checked, const Space& declared, Case& killer,
                                        const Kills& kills) {
  std::vector<std::string> flags;
  const auto require = [&](const Edit& into_range, const std::string& flag) {
    if (!adopt(declared, killer, into_range, kills)) flags.push_back(flag);
  };
  require(with_ranks(nearest(checked.world_sizes, killer.world_size())),
          fmt::format("--world-sizes {}", killer.world_size()));
  for (const auto& [axis, sizes] : checked.axes) {
    const int size = killer.size_of_axis(axis);
    const auto allowed = static_cast<int>(as_number(nearest(sizes, size)).value());
    require([&](Case& each) { set_axis(each, axis, allowed); },
            fmt::format("--mesh {}={}", axis, size));
  }
  if (!has_item(checked.dtypes, killer.dtype)) {
    require([&](Case& each) { set_dtype(each, checked.dtypes.front()); },
            "--dtypes " + name_of(killer.dtype));
  }
  require(with_rows(checked.rows),
          fmt::format("--rows {}",
                      fmt::join(std::set(killer.rows().begin(), killer.rows().end()), ",")));
  for (const auto& dim : checked.dims) {
    const std::int64_t size = killer.dims.at(dim.first);
    require(
        [&](Case& each) {
          each.dims[dim.first] =
              std::get<std::int64_t>(nearest(dim.second, static_cast<double>(size)));
        },
        fmt::format("--dims {}={}", dim.first, size));
  }
  return flags;
}

}  // namespace rankcheck
