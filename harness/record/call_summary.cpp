#include "harness/record/call_summary.h"

#include <algorithm>
#include <array>
#include <tuple>

namespace rankcheck {

std::string name_of(Operation operation) {
  constexpr std::array kNames{"all_reduce",
                              "broadcast",
                              "reduce",
                              "all_gather",
                              "all_gather_into_tensor",
                              "gather",
                              "scatter",
                              "reduce_scatter",
                              "reduce_scatter_tensor",
                              "all_to_all",
                              "all_to_all_single",
                              "barrier",
                              "send",
                              "recv"};
  return kNames.at(static_cast<std::size_t>(operation));
}

bool is_rooted(Operation operation) {
  return operation == Operation::broadcast || operation == Operation::reduce ||
         operation == Operation::gather || operation == Operation::scatter;
}

bool is_reduction(Operation operation) {
  return operation == Operation::all_reduce || operation == Operation::reduce ||
         operation == Operation::reduce_scatter || operation == Operation::reduce_scatter_tensor;
}

bool is_point_to_point(Operation operation) {
  return operation == Operation::send || operation == Operation::recv;
}

void add_warning(std::vector<CallWarning>& warnings, const CallWarning& warning) {
  const auto key = [](const CallWarning& each) {
    const CallOrigin& origin = each.origin;
    return std::tie(each.operation, origin.place.line, origin.called_from.line, origin.in_backward,
                    origin.place.file, each.problem);
  };
  if (std::ranges::find(warnings, key(warning), key) == warnings.end()) warnings.push_back(warning);
}

}  // namespace rankcheck
