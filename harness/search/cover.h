#pragma once

#include <vector>

namespace rankcheck {

// Set cover. Each demand lists the items that would meet it, and must list one.
using Demands = std::vector<std::vector<int>>;

// The fewest items that meet all demands. For a few dozen of each.
std::vector<int> smallest_cover(const Demands& demands);

// For many: each step takes the item that meets the most open demands for its cost, and at the end
// every item that the others make needless goes.
std::vector<int> greedy_cover(const Demands& demands, const std::vector<double>& costs);

}  // namespace rankcheck
