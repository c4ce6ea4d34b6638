#include "harness/search/cover.h"

#include <algorithm>
#include "harness/base/text.h"

namespace rankcheck {
namespace {

bool is_met(const std::vector<int>& demand, const std::vector<int>& chosen) {
  return std::ranges::any_of(chosen, [&](int item) { return has_item(demand, item); });
}

bool extend(const Demands& demands, std::vector<int>& chosen, std::size_t most) {
  const std::vector<int>* narrowest = nullptr;
  for (const std::vector<int>& demand : demands) {
    if ((narrowest == nullptr || demand.size() < narrowest->size()) && !is_met(demand, chosen))
      narrowest = &demand;
  }
  if (narrowest == nullptr) return true;
  if (chosen.size() == most) return false;
  for (const int item : *narrowest) {
    chosen.push_back(item);
    if (extend(demands, chosen, most)) return true;
    chosen.pop_back();
  }
  return false;
}

}  // namespace

std::vector<int> smallest_cover(const Demands& demands) {
  std::vector<int> chosen;
  std::size_t most = 0;
  while (!extend(demands, chosen, most)) ++most;
  return chosen;
}

std::vector<int> greedy_cover(const Demands& demands, const std::vector<double>& costs) {
  std::vector<std::vector<std::size_t>> demands_of(costs.size());
  for (std::size_t demand = 0; demand < demands.size(); ++demand) {
    for (const int item : demands[demand]) demands_of[item].push_back(demand);
  }
  std::vector<double> worth(costs.size());
  std::vector<int> open(costs.size());
  std::ranges::transform(demands_of, open.begin(), std::ranges::size);
  std::vector<int> times_met(demands.size());
  std::vector<int> chosen;
  while (true) {
    std::ranges::transform(open, costs, worth.begin(), std::divides());
    const auto best = std::ranges::max_element(worth);
    if (best == worth.end() || *best == 0) break;
    chosen.push_back(static_cast<int>(best - worth.begin()));
    for (const std::size_t demand : demands_of[chosen.back()]) {
      if (times_met[demand]++ > 0) continue;
      for (const int item : demands[demand]) --open[item];
    }
  }
  std::erase_if(chosen, [&](int item) {
    if (std::ranges::any_of(demands_of[item],
                            [&](std::size_t demand) { return times_met[demand] == 1; }))
      return false;
    for (const std::size_t demand : demands_of[item]) --times_met[demand];
    return true;
  });
  return chosen;
}

}  // namespace rankcheck
