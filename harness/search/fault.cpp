#include "harness/search/fault.h"

#include <algorithm>
#include <cstdint>
#include <vector>
#include "harness/case/shape.h"

namespace rankcheck {
namespace {

constexpr std::int64_t kTiny = 4;

std::vector<std::int64_t> levels_of(const Case& test_case) {
  const auto any_input = [&](const auto& is_such) {
    return std::ranges::any_of(test_case.inputs,
                               [&](const auto& input) { return is_such(input.second); });
  };
  int rows = 0;
  for (const Step& step : test_case.steps) rows = std::max(rows, std::ranges::max(step.rows));
  std::vector<std::int64_t> levels{
      std::max(test_case.world_size(), 3),
      std::max<std::int64_t>(rows, kTiny),
      std::ssize(test_case.steps),
      is_uneven(test_case),
      has_empty_rank(test_case),
      test_case.group_size > 0,
      std::ranges::any_of(test_case.steps, &Step::eval),
      static_cast<std::int64_t>(std::min(test_case.dtype, Dtype::float16)),
      has_strided_input(test_case),
      test_case.upstream_layout != Layout::contiguous,
      any_input([](const Values& values) {
        return values.recipe > Recipe::gaussian && values.recipe != Recipe::one_hot;
      })};
  for (const auto& [name, size] : test_case.dims) levels.push_back(std::max(size, kTiny));
  return levels;
}

// The function of a Python traceback's innermost frame. Its line would change with any edit.
std::string innermost_function(const std::string& traceback) {
  const std::size_t frame = traceback.rfind("  File \"");
  const std::size_t name = frame == std::string::npos ? frame : traceback.find(", in ", frame);
  return name == std::string::npos
             ? ""
             : traceback.substr(name + 1, traceback.find('\n', name) - name - 1);
}

}  // namespace

std::string fingerprint_of(const Failure& failure) {
  if (failure.cause.empty()) return failure.property + " " + failure.tensor;
  return failure.cause + (failure.kind.empty() ? "" : " " + failure.kind) +
         (failure.cause == "exception" ? innermost_function(failure.detail) : "");
}

bool has_traits_of(const Case& larger, const Case& smaller) {
  return std::ranges::equal(levels_of(larger), levels_of(smaller), std::greater_equal());
}

bool is_same_fault(const std::string& signature, const Case& smallest,
                   const std::string& other_signature, const Case& other_smallest) {
  return signature == other_signature &&
         (has_traits_of(smallest, other_smallest) || has_traits_of(other_smallest, smallest));
}

}  // namespace rankcheck
