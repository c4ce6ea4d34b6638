#pragma once

#include <string>

#include "harness/calls/call.h"

// Which real backend a group stands for. See docs/backends.md.
namespace rankcheck {

// The name that the current rank is told. With `is_asked`, the subject itself wants to know.
std::string announced_backend(const GroupSpec& group, bool is_asked);

// For c10d's own getBackendName(), which PyTorch also calls for its logs.
std::string backend_name_for_c10d(const GroupSpec& group);

// As init_process_group does. It holds for this process's groups that were asked for none.
void ask_for_world_backend(const std::string& backend);

// Those that the current rank's next call on the group must keep.
Rules rules_for(const GroupSpec& group);

// Whether it was asked for a backend that takes tensors on the CPU.
bool takes_host_tensors(const GroupSpec& group);

}  // namespace rankcheck
