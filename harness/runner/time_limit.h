#pragma once

#include <optional>
#include "harness/base/heartbeat.h"
#include "rankcheck/check.h"

namespace rankcheck {

// When a run is a hang.
struct TimeLimit {
  Seconds seconds;
  bool follows_work = false;  // Otherwise it is for the whole run, whatever that is doing.
};

TimeLimit time_limit_of(const Settings& settings);

// The limit that the worker's run is past, if any.
std::optional<Seconds> limit_passed(const TimeLimit& limit, const Heartbeat& heartbeat);

}  // namespace rankcheck
