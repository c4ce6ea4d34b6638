#pragma once

#include <functional>
#include <map>
#include <optional>

#include "harness/cluster/conductor.h"
#include "harness/cluster/protocol.h"

namespace rankcheck {

// Gives orders to several of a cluster's ranks at once, for the length of one run.
class StandingRanks {
 public:
  explicit StandingRanks(Links& links) : links_(links) {}

  // `take` gets each reply, and returns false for an error. The others may then wait for that rank
  // for ever, so they get little more time. Returns the failure if a rank is lost.
  std::optional<Failure> give(const std::map<int, Order>& orders,
                              const std::function<bool(int rank, RankMessage&)>& take);
  // For orders that get an Ack. An error in one is the backend's refusal of the call.
  std::optional<Failure> give_for_call(const std::map<int, Order>& orders, const Call& call,
                                       const std::function<void(int rank, const Ack&)>& take = {});

  std::optional<Failure> open_group(const std::vector<int>& members, const Call& call);
  void close_groups_if_many();

  Failure lose(int rank);

  bool is_broken = false;  // The ranks must be started anew.

 private:
  Links& links_;
  int most_open_groups_ = 0;
};

}  // namespace rankcheck
