#include "harness/calls/call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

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

std::string describe(const at::Tensor& buffer) {
  std::string text =
      fmt::format("{} {}", buffer.sizes().vec(), c10::getDtypeNames(buffer.scalar_type()).first);
  if (!buffer.is_contiguous()) text += fmt::format(" with strides {}", buffer.strides().vec());
  return text;
}

std::string warning_about(const Call& call, std::string_view problem) {
  return fmt::format("{}: {}{}{}", problem, name_of(call.operation),
                     call.location.empty() ? "" : " ", call.location);
}

std::string describe(const Call& call) {
  constexpr std::array kReductions{"sum",  "avg", "product", "min",       "max",
                                   "band", "bor", "bxor",    "premul_sum"};
  std::vector<std::string> arguments;
  if (call.whole_input.defined()) {
    arguments.push_back(describe(call.whole_input));
  } else if (!call.inputs.empty() || !call.outputs.empty()) {
    arguments.push_back(describe((call.inputs.empty() ? call.outputs : call.inputs).front()));
  }
  if (is_reduction(call.operation)) arguments.emplace_back(kReductions.at(call.reduce_op.op_));
  const std::vector<int>& members = call.group->members;
  if (call.peer != kAnySource) {
    const int peer = members.empty() ? call.peer : members.at(call.peer);
    if (is_rooted(call.operation)) arguments.push_back(fmt::format("root {}", peer));
    if (call.operation == Operation::send) arguments.push_back(fmt::format("to rank {}", peer));
    if (call.operation == Operation::recv) arguments.push_back(fmt::format("from rank {}", peer));
  }
  if (call.tag != 0) arguments.push_back(fmt::format("tag {}", call.tag));
  if (!members.empty()) arguments.push_back(fmt::format("group {}", members));
  return fmt::format("{}({}){}{}", name_of(call.operation), fmt::join(arguments, ", "),
                     call.location.empty() ? "" : " ", call.location);
}

}  // namespace rankcheck
