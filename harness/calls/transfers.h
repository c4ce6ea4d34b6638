#pragma once

#include <span>
#include <vector>

#include "harness/calls/call.h"

namespace rankcheck {

// The calls that complete together: one for each member of a group in its order, or a send and
// then its recv.
using Meeting = std::span<const Call* const>;

// One input of one call, which goes into one output of another. Calls are indices into a meeting.
struct Transfer {
  int sender;
  int input;
  int receiver;
  int output;
};

// What goes into the receiver's outputs. This is the definition of every operation. In a
// reduction, all of them go into its one output.
std::vector<Transfer> transfers_to(Meeting meeting, int receiver);

}  // namespace rankcheck
