#include "harness/calls/backend_name.h"

#include "harness/calls/rank_context.h"
#include "harness/calls/run_setup.h"

namespace rankcheck {
namespace {

std::string& backend_of_world() {
  static std::string backend;
  return backend;
}

const std::string& asked_backend(const GroupSpec& group) {
  return group.backend.empty() ? backend_of_world() : group.backend;
}

// A name may list one for each device, as "cpu:gloo,cuda:nccl" does.
bool names(const std::string& asked, const std::string& backend) {
  return asked.find(backend) != std::string::npos;
}

}  // namespace

std::string announced_backend(const GroupSpec& group, bool is_asked) {
  if (const std::string& asked = asked_backend(group); !asked.empty()) return asked;
  RankContext* context = RankContext::find();
  if (context == nullptr) return Likeness().backend;
  if (is_asked) context->knows_backend = RunSetup::current().remarks.depends_on_backend = true;
  return context->like.backend;
}

std::string backend_name_for_c10d(const GroupSpec& group) {
  const RankContext* context = RankContext::find();
  return announced_backend(
      group, context != nullptr && (context->host == nullptr || context->host->code_point() != 0));
}

void ask_for_world_backend(const std::string& backend) {
  backend_of_world() = backend;
}

Rules rules_for(const GroupSpec& group) {
  const RankContext& context = RankContext::current();
  const auto& [backend, why] = context.like;
  const bool are_binding = why == Likeness::Why::chosen;
  const std::string& asked = asked_backend(group);
  const bool is_only_a_default = why == Likeness::Why::real || (!are_binding && backend == kNccl);
  if (asked.empty() && is_only_a_default && !context.knows_backend) return {};
  const std::string& name = asked.empty() ? backend : asked;
  const bool nccl = names(name, kNccl);
  return {.nccl = nccl, .gloo = !nccl && names(name, kGloo), .are_binding = are_binding};
}

bool takes_host_tensors(const GroupSpec& group) {
  return names(asked_backend(group), kGloo);
}

}  // namespace rankcheck
