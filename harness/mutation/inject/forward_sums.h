#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "harness/calls/call.h"

namespace rankcheck {

inline constexpr std::string_view kSumInBothPasses = "sum_in_both_passes";

// The all_reduces of one rank's forward pass on a mesh, until something reads their results with
// gradient. That is where the operator adds a sum in backward.
class ForwardSums {
 public:
  void add(const Call& call, std::uint64_t site);

  // The sites whose result this is, if it has gradient. Each call is given out once. With
  // `adds_sum`, the tensor's gradient is from now on summed over the call's group.
  std::vector<std::uint64_t> take(const at::Tensor& read, bool adds_sum);

 private:
  struct Sum {
    at::Tensor result;
    std::shared_ptr<const GroupSpec> group;
    std::uint64_t site = 0;
  };
  std::vector<Sum> sums_;
};

}  // namespace rankcheck
