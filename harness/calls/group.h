#pragma once

#include <string>
#include <vector>

#include "rankcheck/subject.h"

namespace rankcheck {

inline const std::string kBackendName = "rankcheck";
inline const std::string kWorldName = "0";

// A process group that answers for whichever rank calls it, through that rank's transport. So a
// group that user code keeps in a global or a default argument is right on every rank.
Group make_group(const std::string& name, std::vector<int> members);

// The world, whatever its size.
const Group& world_group();

}  // namespace rankcheck
