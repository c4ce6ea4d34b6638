#include "harness/cluster/conductor.h"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <numeric>

#include "harness/base/channel.h"
#include "harness/cluster/protocol.h"
#include "harness/base/heartbeat.h"

namespace rankcheck {
namespace {

class Conductor {
 public:
  Conductor(Links& links, const Case& test_case, bool eager)
      : links_(links),
        ranks_(test_case.world_size()),
        simulator_(ranks_, test_case.schedule, eager, [this](Meeting meeting) { carry(meeting); }) {
  }

  Run run(const Json& order) {
    Run run = collect_run(simulator_, ranks_, [&](int rank) { return stand_in_for(rank, order); });
    *links_.unfit = broken_;
    return run;
  }

 private:
  RankReport stand_in_for(int rank, const Json& order) {
    std::vector<std::shared_ptr<Request>> requests;
    // Once the run has failed, a rank that has not started need not.
    if (simulator_.failure()) return {};
    send_message(links_.sockets[rank], order);
    while (const std::optional<Json> question = receive_from(rank)) {
      if (question->at("is") == "done") return question->at("report");
      Json answer{{"is", "answer"}};
      try {
        answer_from_simulator(*question, requests, answer);
      } catch (const std::exception& error) {
        answer["stop"] = error.what();
      }
      if (broken_) break;
      send_message(links_.sockets[rank], answer);
    }
    return {};
  }

  void answer_from_simulator(const Json& question, std::vector<std::shared_ptr<Request>>& requests,
                             Json& answer) {
    if (question.at("is") == "post") {
      Call call = call_like(question.at("call"));
      call.id = static_cast<int>(requests.size());
      // It keeps its place even if the post throws, as it does in the rank's own count.
      requests.emplace_back();
      requests.back() = simulator_.post(std::move(call));
      return;
    }
    Request& request = *requests.at(question.at("id"));
    if (question.at("is") == "wait") request.wait();
    answer["finished"] = request.poll();
    answer["source"] = request.source();
  }

  std::optional<Json> receive_from(int rank) {
    Heartbeat::current()->rank = rank;
    std::optional<Json> message = receive_message(links_.sockets[rank]);
    if (message) return message;
    broken_ = true;
    simulator_.fail({.property = "completes",
                     .cause = "crash",
                     .message = fmt::format("The process of rank {} died.", rank),
                     .detail = links_.output.tail()});
    return std::nullopt;
  }

  void carry(Meeting meeting) {
    const Call& first = *meeting.front();
    std::vector<int> members = first.group->members;
    if (members.empty()) {
      members.resize(ranks_);
      std::iota(members.begin(), members.end(), 0);
    }
    std::map<int, Json> orders;
    if (links_.open_groups.insert(members).second) {
      for (const int member : members) orders[member] = {{"is", "open"}, {"members", members}};
      give_together(std::exchange(orders, {}), first);
    }
    for (const Call* call : meeting) {
      Json& order =
          orders.try_emplace(members[call->group_rank], Json{{"is", "carry"}, {"members", members}})
              .first->second;
      order["calls"].push_back(
          {{"id", call->id},
           {"peer", call->operation == Operation::recv ? first.group_rank : call->peer}});
    }
    give_together(orders, first);
  }

  void give_together(const std::map<int, Json>& orders, const Call& call) {
    if (simulator_.failure()) return;
    for (const auto& [rank, order] : orders) send_message(links_.sockets[rank], {{"is", "ping"}});
    for (const auto& [rank, order] : orders) {
      if (!receive_from(rank)) return;
    }
    std::vector<int> pending;
    for (const auto& [rank, order] : orders) {
      send_message(links_.sockets[rank], order);
      pending.push_back(rank);
    }
    std::map<int, std::string> errors = await_acks(pending);
    if (errors.empty()) return;
    // A call that only some ranks refuse may leave the backend half way through it.
    broken_ = broken_ || errors.size() < orders.size();
    const auto& [rank, error] = *errors.begin();
    simulator_.fail({.property = "completes",
                     .cause = "exception",
                     .message = fmt::format("On rank {}, {} refuses {}: {}", rank, links_.backend,
                                            describe(call), error),
                     .kind = links_.backend,
                     .step = call.step});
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
      const std::optional<Json> ack = receive_from(rank);
      if (ack && ack->contains("error")) errors[rank] = ack->at("error");
    }
    return errors;
  }

  Links& links_;
  int ranks_;
  Simulator simulator_;
  bool broken_ = false;
};

}  // namespace

Run conduct(Links& links, const Plan& plan, const Case& test_case, const Batch& batch,
            const RunOptions& options) {
  Heartbeat::current()->start_run(false);
  // An experiment may ask for more ranks than there are, or follow one that lost a rank.
  if (test_case.world_size() > std::ssize(links.sockets) || std::exchange(*links.unfit, true)) {
    return {.failure = Failure{.property = "completes",
                               .cause = "crash",
                               .message = "Not all of its ranks are there."}};
  }
  links.output.clear();
  return Conductor(links, test_case, options.eager)
      .run({{"is", "run"},
            {"subject", plan.subject.name},
            {"target", plan.subject.target},
            {"case", test_case},
            {"batch", batch},
            {"options", options}});
}

}  // namespace rankcheck
