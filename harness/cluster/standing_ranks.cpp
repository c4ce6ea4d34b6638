#include "harness/cluster/standing_ranks.h"

#include <poll.h>

#include "harness/base/channel.h"
#include "harness/base/heartbeat.h"

namespace rankcheck {
namespace {

// The time that the backend takes over its groups is not the subject's.
void off_the_clock(const std::function<void()>& action) {
  Heartbeat& heartbeat = *Heartbeat::current();
  const auto began = Heartbeat::Clock::now();
  heartbeat.turn_started = began;
  heartbeat.connecting = true;
  action();
  heartbeat.turn_started = Heartbeat::Clock::now();
  heartbeat.run_started = heartbeat.run_started.load() + (Heartbeat::Clock::now() - began);
  heartbeat.connecting = false;
}

}  // namespace

Failure StandingRanks::lose(int rank) {
  is_broken = true;
  return incomplete_run(LostRank{.rank = rank, .output = links_.output.tail()});
}

std::optional<Failure> StandingRanks::give(const std::map<int, Order>& orders,
                                           const std::function<bool(int, RankMessage&)>& take) {
  constexpr int kMillisecondsAfterAnError = 200;
  for (const auto& [rank, order] : orders) send_message(links_.sockets[rank], Order(Ping()));
  for (const auto& [rank, order] : orders) {
    Heartbeat::current()->rank = rank;
    if (!receive_message<RankMessage>(links_.sockets[rank])) return lose(rank);
  }
  std::vector<int> pending;
  for (const auto& [rank, order] : orders) {
    send_message(links_.sockets[rank], order);
    pending.push_back(rank);
  }
  for (int patience = -1; !pending.empty();) {
    std::vector<pollfd> sockets;
    sockets.reserve(pending.size());
    for (const int rank : pending)
      sockets.push_back({.fd = links_.sockets[rank], .events = POLLIN});
    Heartbeat::current()->start_turn(pending.front());
    if (poll(sockets.data(), sockets.size(), patience) == 0) break;
    const auto ready =
        std::ranges::find_if(sockets, [](const pollfd& each) { return each.revents != 0; });
    if (ready == sockets.end()) continue;
    const int rank = pending[ready - sockets.begin()];
    std::erase(pending, rank);
    std::optional<RankMessage> message = receive_message<RankMessage>(links_.sockets[rank]);
    if (!message) return lose(rank);
    if (!take(rank, *message)) patience = kMillisecondsAfterAnError;
  }
  is_broken |= !pending.empty();
  return std::nullopt;
}

std::optional<Failure> StandingRanks::give_for_call(
    const std::map<int, Order>& orders, const Call& call,
    const std::function<void(int, const Ack&)>& take) {
  std::map<int, std::string> errors;
  std::optional<Failure> lost = give(orders, [&](int rank, RankMessage& message) {
    const Ack& ack = std::get<Ack>(message);
    most_open_groups_ = std::max(most_open_groups_, ack.open_groups);
    if (ack.error) errors[rank] = *ack.error;
    if (take) take(rank, ack);
    return !ack.error;
  });
  if (lost || errors.empty()) return lost;
  // A call that only some ranks refuse may leave the backend half way through it.
  is_broken |= errors.size() < orders.size();
  const auto& [rank, error] = *errors.begin();
  return incomplete_run(
      Refused{.rank = rank, .backend = links_.backend, .call = summary_of(call), .error = error},
      call.step);
}

std::optional<Failure> StandingRanks::open_group(const std::vector<int>& members,
                                                 const Call& call) {
  if (links_.open_groups.contains(members)) return std::nullopt;
  std::map<int, Order> orders;
  for (const int member : members) orders[member] = OpenGroup{members};
  std::optional<Failure> failure;
  off_the_clock([&] { failure = give_for_call(orders, call); });
  if (!failure) links_.open_groups.insert(members);
  return failure;
}

void StandingRanks::close_groups_if_many() {
  if (most_open_groups_ <= links_.most_groups) return;
  std::map<int, Order> orders;
  for (int rank = 0; rank < std::ssize(links_.sockets); ++rank) orders[rank] = CloseGroups();
  off_the_clock([&] {
    give(orders, [&](int, RankMessage& message) {
      is_broken |= std::get<Ack>(message).error.has_value();
      return !is_broken;
    });
  });
  links_.open_groups.clear();
}

}  // namespace rankcheck
