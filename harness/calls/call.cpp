#include "harness/calls/call.h"

#include <array>
#include <string_view>

namespace rankcheck {

BufferSummary summary_of(const at::Tensor& buffer) {
  return {.shape = buffer.sizes().vec(),
          .dtype = std::string(c10::getDtypeNames(buffer.scalar_type()).first),
          .strides = buffer.is_contiguous() ? std::vector<std::int64_t>() : buffer.strides().vec()};
}

CallSummary summary_of(const Call& call) {
  constexpr std::array kReductions{"sum",  "avg", "product", "min",       "max",
                                   "band", "bor", "bxor",    "premul_sum"};
  const std::vector<int>& members = call.group->members;
  CallSummary summary{
      .operation = call.operation, .tag = call.tag, .members = members, .origin = call.origin};
  if (call.whole_input.defined()) {
    summary.buffer = summary_of(call.whole_input);
  } else if (!call.inputs.empty() || !call.outputs.empty()) {
    summary.buffer = summary_of((call.inputs.empty() ? call.outputs : call.inputs).front());
  }
  if (is_reduction(call.operation)) summary.reduction = kReductions.at(call.reduce_op.op_);
  if (call.peer != kAnySource && (is_rooted(call.operation) || is_point_to_point(call.operation))) {
    summary.peer = members.empty() ? call.peer : members.at(call.peer);
  }
  return summary;
}

CallWarning warning_about(const Call& call, std::string_view problem) {
  return {.problem = std::string(problem), .operation = call.operation, .origin = call.origin};
}

}  // namespace rankcheck
