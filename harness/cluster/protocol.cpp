#include "harness/cluster/protocol.h"

#include <ATen/ATen.h>

namespace rankcheck {
namespace {

using Sizes = std::vector<std::int64_t>;

Json outline_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  return Json::array({tensor.sizes().vec(), tensor.strides().vec(), tensor.scalar_type()});
}

at::Tensor tensor_like(const Json& outline) {
  if (outline.is_null()) return {};
  return at::empty_strided(outline[0].get<Sizes>(), outline[1].get<Sizes>(),
                           outline[2].get<at::ScalarType>());
}

}  // namespace

Json outline_of(const Call& call) {
  Json outline{{"operation", call.operation},
               {"inputs", Json::array()},
               {"outputs", Json::array()},
               {"whole_input", outline_of(call.whole_input)},
               {"whole_output", outline_of(call.whole_output)},
               {"peer", call.peer},
               {"tag", call.tag},
               {"reduce_op", call.reduce_op.op_},
               {"group", call.group->name},
               {"members", call.group->members},
               {"group_rank", call.group_rank},
               {"step", call.step},
               {"after_step", call.after_step},
               {"location", call.location}};
  for (const at::Tensor& input : call.inputs) outline["inputs"].push_back(outline_of(input));
  for (const at::Tensor& output : call.outputs) outline["outputs"].push_back(outline_of(output));
  return outline;
}

Call call_like(const Json& outline) {
  Call call{
      .operation = outline["operation"],
      .whole_input = tensor_like(outline["whole_input"]),
      .whole_output = tensor_like(outline["whole_output"]),
      .peer = outline["peer"],
      .tag = outline["tag"],
      .group = std::make_shared<const GroupSpec>(GroupSpec{outline["group"], outline["members"]}),
      .group_rank = outline["group_rank"],
      .step = outline["step"],
      .after_step = outline["after_step"],
      .location = outline["location"]};
  call.reduce_op.op_ = outline["reduce_op"];
  for (const Json& input : outline["inputs"]) call.inputs.push_back(tensor_like(input));
  for (const Json& output : outline["outputs"]) call.outputs.push_back(tensor_like(output));
  return call;
}

}  // namespace rankcheck
