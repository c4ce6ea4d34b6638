#include "harness/cluster/conductor.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <numeric>

#include "harness/base/channel.h"
#include "harness/base/heartbeat.h"
#include "harness/cluster/protocol.h"

namespace rankcheck {
namespace {

class Conductor {
 public:
  Conductor(Links& links, const Case& test_case, bool eager)
      : links_(links),
        ranks_(test_case.world_size()),
        simulator_(ranks_, test_case.schedule, eager, [this](Meeting meeting) { carry(meeting); }) {
  }

  Run run(const Order& play) {
    Run run = collect_run(simulator_, ranks_, [&](int rank) { return stand_in_for(rank, play); });
    broken_ = broken_ || (run.failure && run.failure->loses_device());
    if (!broken_ && most_open_groups_ > links_.most_groups) close_groups();
    *links_.unfit = broken_;
    return run;
  }

 private:
  RankReport stand_in_for(int rank, const Order& play) {
    std::vector<std::shared_ptr<Request>> requests;
    // Once the run has failed, a rank that has not started need not.
    if (simulator_.failure()) return {};
    Heartbeat::current()->rank_steps += std::ssize(std::get<Play>(play).test_case.steps);
    send_message(links_.sockets[rank], play);
    while (std::optional<RankMessage> message = receive_from(rank)) {
      if (auto* report = std::get_if<RankReport>(&*message)) return std::move(*report);
      Answer answer;
      try {
        answer = answer_from_simulator(*message, requests);
      } catch (const std::exception& error) {
        answer.stop = error.what();
      }
      if (broken_) break;
      send_message(links_.sockets[rank], Order(answer));
    }
    return {};
  }

  Answer answer_from_simulator(const RankMessage& message,
                               std::vector<std::shared_ptr<Request>>& requests) {
    if (const auto* post = std::get_if<Post>(&message)) {
      Call call = call_like(post->call);
      call.id = static_cast<int>(requests.size());
      // It keeps its place even if the post throws, as it does in the rank's own count.
      requests.emplace_back();
      requests.back() = simulator_.post(std::move(call));
      return {};
    }
    const auto [id, blocks] = std::get<Await>(message);
    Request& request = *requests.at(id);
    if (blocks) request.wait();
    return {.finished = request.poll(), .source = request.source()};
  }

  std::optional<RankMessage> receive_from(int rank) {
    Heartbeat::current()->rank = rank;
    std::optional<RankMessage> message = receive_message<RankMessage>(links_.sockets[rank]);
    if (message) return message;
    broken_ = true;
    simulator_.fail(incomplete_run(LostRank{.rank = rank, .output = links_.output.tail()}));
    return std::nullopt;
  }

  // The time that the backend takes over its groups is not the subject's.
  static void off_the_clock(const std::function<void()>& action) {
    Heartbeat& heartbeat = *Heartbeat::current();
    const auto began = Heartbeat::Clock::now();
    heartbeat.turn_started = began;
    heartbeat.connecting = true;
    action();
    heartbeat.turn_started = Heartbeat::Clock::now();
    heartbeat.run_started = heartbeat.run_started.load() + (Heartbeat::Clock::now() - began);
    heartbeat.connecting = false;
  }

  void close_groups() {
    std::map<int, Order> orders;
    for (int rank = 0; rank < std::ssize(links_.sockets); ++rank) orders[rank] = CloseGroups();
    off_the_clock([&] { broken_ = !give(orders).empty() || broken_; });
    links_.open_groups.clear();
  }

  void carry(Meeting meeting) {
    const Call& first = *meeting.front();
    std::vector<int> members = first.group->members;
    if (members.empty()) {
      members.resize(ranks_);
      std::iota(members.begin(), members.end(), 0);
    }
    std::map<int, Order> orders;
    if (!links_.open_groups.contains(members) && !simulator_.failure()) {
      for (const int member : members) orders[member] = OpenGroup{members};
      off_the_clock([&] { give_together(std::exchange(orders, {}), first); });
      if (!simulator_.failure()) links_.open_groups.insert(members);
    }
    for (const Call* call : meeting) {
      Order& order = orders.try_emplace(members[call->group_rank], Carry{members}).first->second;
      std::get<Carry>(order).ids_and_peers.emplace_back(
          call->id, call->operation == Operation::recv ? first.group_rank : call->peer);
    }
    give_together(orders, first);
  }

  void give_together(const std::map<int, Order>& orders, const Call& call) {
    if (simulator_.failure()) return;
    const std::map<int, std::string> errors = give(orders);
    if (errors.empty()) return;
    // A call that only some ranks refuse may leave the backend half way through it.
    broken_ = broken_ || errors.size() < orders.size();
    const auto& [rank, error] = *errors.begin();
    simulator_.fail(incomplete_run(
        Refused{.rank = rank, .backend = links_.backend, .call = summary_of(call), .error = error},
        call.step));
  }

  // Returns the ranks' errors.
  std::map<int, std::string> give(const std::map<int, Order>& orders) {
    for (const auto& [rank, order] : orders) send_message(links_.sockets[rank], Order(Ping()));
    for (const auto& [rank, order] : orders) {
      if (!receive_from(rank)) return {};
    }
    std::vector<int> pending;
    for (const auto& [rank, order] : orders) {
      send_message(links_.sockets[rank], order);
      pending.push_back(rank);
    }
    return await_acks(pending);
  }

  // After one rank's error the others may wait for it for ever, so they get little more time.
  std::map<int, std::string> await_acks(std::vector<int> pending) {
    constexpr int kMillisecondsAfterAnError = 200;
    std::map<int, std::string> errors;
    while (!pending.empty() && !broken_) {
      std::vector<pollfd> sockets;
      sockets.reserve(pending.size());
      for (const int rank : pending) {
        sockets.push_back({.fd = links_.sockets[rank], .events = POLLIN});
      }
      Heartbeat::current()->rank = pending.front();
      if (poll(sockets.data(), sockets.size(), errors.empty() ? -1 : kMillisecondsAfterAnError) ==
          0) {
        break;
      }
      const auto ready =
          std::ranges::find_if(sockets, [](const pollfd& each) { return each.revents != 0; });
      if (ready == sockets.end()) continue;
      const int rank = pending[ready - sockets.begin()];
      std::erase(pending, rank);
      const std::optional<RankMessage> message = receive_from(rank);
      if (!message) continue;
      const Ack& ack = std::get<Ack>(*message);
      if (ack.error) errors[rank] = *ack.error;
      most_open_groups_ = std::max(most_open_groups_, ack.open_groups);
    }
    return errors;
  }

  Links& links_;
  int ranks_;
  Simulator simulator_;
  bool broken_ = false;
  int most_open_groups_ = 0;
};

}  // namespace

Run conduct(Links& links, const Plan& plan, const Case& test_case, const Batch& batch,
            const RunOptions& options) {
  // An experiment may ask for more ranks than there are, or follow one that lost a rank.
  if (test_case.world_size() > std::ssize(links.sockets) || std::exchange(*links.unfit, true)) {
    return {.failure = incomplete_run(LostRank())};
  }
  links.output.clear();
  return Conductor(links, test_case, options.eager)
      .run(Play{.subject = plan.subject.name,
                .target = plan.subject.target,
                .test_case = test_case,
                .batch = batch,
                .options = options});
}

}  // namespace rankcheck
