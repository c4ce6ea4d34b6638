#pragma once

#include <optional>

#include "harness/cluster/protocol.h"

namespace rankcheck {

// Gives the order to the rank at `socket`, and makes its calls on the simulator, as the thread's
// current rank. Empty if its process has gone, or once `is_broken` is set.
std::optional<Played> relay(Simulator& simulator, int socket, const Order& play,
                            const bool& is_broken = false);

}  // namespace rankcheck
