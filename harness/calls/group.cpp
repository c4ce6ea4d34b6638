#include "harness/calls/group.h"

#include <fmt/format.h>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include <algorithm>
#include <utility>

#include "harness/base/text.h"
#include "harness/calls/backend.h"
#include "harness/calls/rank_context.h"

namespace rankcheck {
namespace {

class RoutedGroup final : public c10d::ProcessGroup {
 public:
  explicit RoutedGroup(std::shared_ptr<const GroupSpec> spec)
      : ProcessGroup(c10::make_intrusive<c10d::HashStore>(), 0, 1), spec_(std::move(spec)) {}

  int getRank() const override {
    return RankContext::current().identity() == Identity::actual ? current_rank_in(*spec_) : 0;
  }
  int getSize() const override {
    return RankContext::current().identity() == Identity::alone ? 1 : current_size_of(*spec_);
  }
  const std::string getBackendName() const override { return kBackendName; }

 private:
  std::shared_ptr<const GroupSpec> spec_;
};

}  // namespace

Group make_group(const std::string& name, std::vector<int> members) {
  const auto spec = std::make_shared<const GroupSpec>(name, std::move(members));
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
