#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace rankcheck {

// Each enumeration lists its simplest member first.
enum class Dtype : std::uint8_t { float64, float32, float16, bfloat16 };

// The strides of a tensor. `broadcast` is stride 0, which only upstream gradients have.
enum class Layout : std::uint8_t { contiguous, transposed, sliced, channels_last, broadcast };

// How an input's numbers follow from the case's seed. See docs/files.md.
enum class Recipe : std::uint8_t {
  listed,
  gaussian,
  aligned,
  duplicates,
  near_duplicates,
  one_hot,
  large_mean,
  basis,
};

// A plain argument. std::monostate is Python's None.
using Option = std::variant<std::monostate, bool, std::int64_t, double, std::string>;

struct Values {
  Recipe recipe = Recipe::gaussian;
  Layout layout = Layout::contiguous;
  // For Recipe::listed: one flat list for each row id, or a single one for a shared input.
  std::vector<std::vector<double>> numbers;

  bool operator==(const Values&) const = default;
};

// The mesh axis over which rows are split. Without a mesh it is the only one.
inline const std::string kDataAxis = "dp";

struct Step {
  std::vector<int> rows;  // For each rank; on a mesh, for each position along `dp`.
  // For each row, in rank order. A row's values depend on its id alone, so removing other rows
  // leaves them as they were.
  std::vector<int> ids;
  bool eval = false;

  bool operator==(const Step&) const = default;
};

// Everything that it takes to run a subject once, as plain data.
struct Case {
  std::vector<Step> steps;
  std::map<std::string, std::int64_t> dims;
  std::map<std::string, Option> options;  // Plain arguments, and the values of shared scalars.
  std::map<std::string, Values> inputs;
  Dtype dtype = Dtype::float64;
  bool mixed_precision = false;  // Rows in `dtype`, parameters in float32.
  std::optional<Dtype> autocast;
  Layout upstream_layout = Layout::contiguous;
  int group_size = 0;  // 0 when the group is the whole world.
  std::uint32_t seed = 0;
  std::uint32_t schedule = 0;  // Draws the order in which ranks run; 0 is rank order.
  int node_size = 0;           // 0 when all ranks are on one node. See ranks_per_node().
  // The mesh's axes, outermost first, and the sizes of all but `dp`. Both empty without a mesh.
  std::vector<std::string> axes;
  std::map<std::string, int> axis_sizes;

  [[nodiscard]] const std::vector<int>& rows() const { return steps.front().rows; }
  [[nodiscard]] int size_of_axis(const std::string& axis) const {
    return axis == kDataAxis ? static_cast<int>(rows().size()) : axis_sizes.at(axis);
  }
  [[nodiscard]] int world_size() const {
    int size = static_cast<int>(rows().size());
    for (const auto& [axis, each] : axis_sizes) size *= each;
    return size;
  }
  [[nodiscard]] int ranks_per_group() const { return group_size > 0 ? group_size : world_size(); }
  [[nodiscard]] int groups() const { return world_size() / ranks_per_group(); }
  // Nodes are equal. Where an edit has left a size that cannot be, each rank is a node.
  [[nodiscard]] int ranks_per_node() const {
    if (node_size == 0) return world_size();
    return node_size < world_size() && world_size() % node_size == 0 ? node_size : 1;
  }
  [[nodiscard]] int nodes() const { return world_size() / ranks_per_node(); }
  [[nodiscard]] Dtype parameter_dtype() const { return mixed_precision ? Dtype::float32 : dtype; }

  bool operator==(const Case&) const = default;
};

// The value of a bool, an integer or a double. Empty for any other option.
std::optional<double> as_number(const Option& option);

}  // namespace rankcheck
