#include "harness/runner/time_limit.h"

#include <algorithm>

namespace rankcheck {
namespace {

// Far above what one core takes, for each number of the inputs and parameters, and for each pair of
// rows, which a loss may score against each other.
constexpr double kSecondsForNumber = 2e-5;
constexpr double kSecondsForPair = 1e-6;
// A rank may do all that the reference does, and in a dtype that the CPU emulates.
constexpr double kTimesTheReference = 10;
// A loop of calls makes progress for ever. So a run gets the limit once for each step of each rank,
// and this many times more.
constexpr int kSpareTurns = 8;
// NCCL can take many seconds to make a communicator, and none of that is the subject's doing.
constexpr Seconds kToConnect{300};

}  // namespace

TimeLimit time_limit_of(const Settings& settings) {
  return {.seconds = settings.timeout,
          .follows_work = !settings.fixed_timeout && settings.timeout == Settings().timeout};
}

std::optional<Seconds> limit_passed(const TimeLimit& limit, const Heartbeat& heartbeat) {
  const auto if_past = [](double spent, Seconds allowed) {
    return Seconds(spent) > allowed ? std::optional(allowed) : std::nullopt;
  };
  if (heartbeat.connecting) {
    return if_past(heartbeat.seconds_in_turn(), std::max(limit.seconds, kToConnect));
  }
  if (!limit.follows_work) return if_past(heartbeat.seconds_in_run(), limit.seconds);
  const double rows = heartbeat.rows;
  const Seconds turn =
      limit.seconds +
      Seconds((kSecondsForNumber * static_cast<double>(heartbeat.numbers)) +
              (kSecondsForPair * rows * rows) + (kTimesTheReference * heartbeat.reference_seconds));
  if (const auto passed = if_past(heartbeat.seconds_in_turn(), turn)) return passed;
  return if_past(heartbeat.seconds_in_run(), turn * (kSpareTurns + heartbeat.rank_steps));
}

}  // namespace rankcheck
