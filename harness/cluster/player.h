#pragma once

#include "harness/cluster/protocol.h"

// The two ends of a Play.
namespace rankcheck {

// In the worker. Only ranks that are its forks can be given the instrument.
Play order_to_play(const RunRequest& request, bool with_instrument);

// In a rank's process, as the thread's current rank.
Played play_order(Plan plan, const Play& play);

// In the worker again. Keeps the remarks, and gives the observations to the request's instrument.
RankReport take_report(Played played, const RunRequest& request);

}  // namespace rankcheck
