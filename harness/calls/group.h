#pragma once

#include <string>
#include <vector>

#include "rankcheck/subject.h"

namespace rankcheck {

struct GroupSpec;

inline const std::string kWorldName = "0";

// A process group that answers for whichever rank calls it, through that rank's transport. So a
// group that user code keeps in a global or a default argument is right on every rank.
Group make_group(const std::string& name, std::vector<int> members, std::string backend_name = "");

// Throws UsageError for a group that is not from make_group.
const GroupSpec& spec_of(const Group& group);

// The one group that the harness keeps for these world ranks: the world, if they are all.
Group group_of(const std::vector<int>& members);

// The world, whatever its size.
const Group& world_group();

}  // namespace rankcheck
