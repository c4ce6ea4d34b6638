#include "harness/calls/group.h"

#include <fmt/format.h>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include <algorithm>
#include <utility>

#include "harness/base/text.h"
#include "harness/calls/backend.h"
#include "harness/calls/backend_name.h"
#include "harness/calls/rank_context.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

Identity identity_of_asker() {
  RankContext& context = RankContext::current();
  ++context.questions;
  return context.identity();
}

// PyTorch 2.16 has no such method to override.
class UnnumberedGroup : public c10d::ProcessGroup {
 public:
  using ProcessGroup::ProcessGroup;
  virtual void setSequenceNumberForGroup() {}  // NOLINT(modernize-use-override)
};

class RoutedGroup final : public UnnumberedGroup {
 public:
  explicit RoutedGroup(std::shared_ptr<const GroupSpec> spec)
      : UnnumberedGroup(c10::make_intrusive<c10d::HashStore>(), 0, 1), spec_(std::move(spec)) {}

  int getRank() const override {
    return identity_of_asker() == Identity::actual ? current_rank_in(*spec_) : 0;
  }
  int getSize() const override {
    return identity_of_asker() == Identity::alone ? 1 : current_size_of(*spec_);
  }
  // DDP's logger takes a group that is called gloo for a ProcessGroupGloo. Python's own ways to ask
  // do not come here.
  const std::string getBackendName() const override {
    const RankContext* context = RankContext::find();
    return context != nullptr && context->host != nullptr ? "rankcheck"
                                                          : backend_name_for_c10d(*spec_);
  }
  std::uint64_t getSequenceNumberForGroup() override {
    return RankContext::current().calls_by_group[spec_->name];
  }

  [[nodiscard]] const GroupSpec& spec() const { return *spec_; }

 private:
  std::shared_ptr<const GroupSpec> spec_;
};

}  // namespace

const GroupSpec& spec_of(const Group& group) {
  if (const auto* routed = dynamic_cast<const RoutedGroup*>(group.get())) return routed->spec();
  throw UsageError("it uses a process group that was made before the check; call new_group in it");
}

Group make_group(const std::string& name, std::vector<int> members, std::string backend_name) {
  const auto spec =
      std::make_shared<const GroupSpec>(name, std::move(members), std::move(backend_name));
  Group group = c10::make_intrusive<RoutedGroup>(spec);
  const c10::intrusive_ptr<c10d::Backend> backend = make_backend(spec);
  for (const at::DeviceType device : {at::kCPU, at::kCUDA}) {
    group->setBackend(device, c10d::ProcessGroup::CUSTOM, backend);
  }
  group->setDefaultBackend(c10d::ProcessGroup::CUSTOM);
  group->setGroupName(name);
  return group;
}

const Group& world_group() {
  // Never destroyed: Python may hold it past the end of main.
  static const Group& world = *new Group(make_group(kWorldName, {}));
  return world;
}

Group group_of(const std::vector<int>& members) {
  if (std::ssize(members) == RankContext::current().world_size) return world_group();
  static auto& groups = *new std::map<std::vector<int>, Group>;
  Group& group = groups[members];
  if (!group) group = make_group(fmt::format("ranks {}", fmt::join(members, ", ")), members);
  return group;
}

Group new_group(const std::vector<int>& members) {
  RankContext& context = RankContext::current();
  for (const int member : members) {
    TORCH_CHECK(member >= 0 && member < context.world_size, "new_group: there is no rank ", member);
    TORCH_CHECK(std::ranges::count(members, member) == 1, "new_group: ", member, " is repeated");
  }
  const std::string name = fmt::format("subgroup {}", ++context.groups_made);
  return has_item(members, context.rank) ? make_group(name, members) : nullptr;
}

}  // namespace rankcheck
