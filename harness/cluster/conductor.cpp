#include "harness/cluster/conductor.h"

#include "harness/base/heartbeat.h"
#include "harness/calls/run_setup.h"
#include "harness/cluster/carrier.h"
#include "harness/cluster/player.h"
#include "harness/cluster/relay.h"
#include "harness/cluster/standing_ranks.h"
#include "harness/world/rank_processes.h"

namespace rankcheck {
namespace {

class Conductor {
 public:
  Conductor(Links& links, const RunRequest& request)
      : links_(links),
        request_(request),
        ranks_(request.test_case.world_size()),
        standing_(links) {}

  Run run() {
    const CarryMeeting carry_meeting = [this](Meeting meeting) { return carry(meeting); };
    Run run =
        forked_ == nullptr ? on_real_ranks(carry_meeting) : forked_->run(request_, carry_meeting);
    standing_.is_broken |= run.failure && run.failure->loses_device();
    if (!standing_.is_broken) standing_.close_groups_if_many();
    *links_.unfit = standing_.is_broken;
    return run;
  }

 private:
  Run on_real_ranks(const CarryMeeting& carry_meeting) {
    const Case& test_case = request_.test_case;
    Simulator simulator(ranks_, test_case.schedule, request_.options.eager, carry_meeting);
    Order play = order_to_play(request_, /*with_instrument=*/false);
    Run run = collect_run(simulator, ranks_, [&](int rank) {
      Heartbeat::current()->rank_steps += static_cast<int>(test_case.steps.size());
      std::optional<Played> played =
          relay(simulator, links_.sockets[rank], play, standing_.is_broken);
      if (played) return take_report(std::move(*played), request_);
      simulator.fail(standing_.lose(rank));
      return RankReport();
    });
    // The schedule decides, so that a case repeats. `determinism` tries the next one too.
    const bool runs_freely = test_case.schedule % 2 == 1 && ranks_ > 1 && !request_.options.eager;
    if (runs_freely && !run.failure && simulator.has_fixed_order()) {
      std::get<Play>(play).is_free = true;
      run_freely(play, run);
    }
    return run;
  }

  // Its results replace the conducted ones. The watchdog is the supervisor's time limit.
  void run_freely(const Order& play, Run& run) {
    std::map<int, Order> orders;
    for (int rank = 0; rank < ranks_; ++rank) orders[rank] = play;
    const std::optional<Failure> lost = standing_.give(orders, [&](int rank, RankMessage& message) {
      RankReport report = take_report(std::get<Played>(std::move(message)), request_);
      run.ranks[rank] = std::move(report.record);
      if (!run.failure) run.failure = report.failure;
      return !report.failure;
    });
    if (lost) run.failure = lost;
    standing_.is_broken |= run.failure.has_value();
  }

  std::optional<Failure> carry(Meeting meeting) {
    const Call& first = *meeting.front();
    const Members members = members_of(first, ranks_);
    if (std::optional<Failure> failure = standing_.open_group(members, first)) return failure;
    std::map<int, Order> orders;
    std::map<int, std::vector<const Call*>> calls;
    for (const Call* call : meeting) {
      const int rank = members[call->group_rank];
      const int peer = call->operation == Operation::recv ? first.group_rank : call->peer;
      if (forked_ == nullptr) {
        Order& order = orders.try_emplace(rank, Carry{members}).first->second;
        std::get<Carry>(order).ids_and_peers.emplace_back(call->id, peer);
        continue;
      }
      Order& order =
          orders.try_emplace(rank, CarryCopies{members, {}, request_.plan.on_gpu}).first->second;
      Call& copy = std::get<CarryCopies>(order).calls.emplace_back(outline_of(*call, true)).plain;
      copy.peer = peer;
      copy.tag = 0;
      calls[rank].push_back(call);
    }
    return standing_.give_for_call(orders, first, [&](int rank, const Ack& ack) {
      for (std::size_t i = 0; i < ack.outputs.size(); ++i)
        fill(calls[rank][i]->outputs, ack.outputs[i]);
    });
  }

  Links& links_;
  const RunRequest& request_;
  int ranks_;
  StandingRanks standing_;
  RankProcesses* forked_ = RunSetup::current().processes;
};

}  // namespace

Run conduct(Links& links, const RunRequest& request) {
  // An experiment may ask for more ranks than there are, or follow one that lost a rank.
  if (request.test_case.world_size() > std::ssize(links.sockets) ||
      std::exchange(*links.unfit, true)) {
    return {.failure = incomplete_run(LostRank())};
  }
  links.output.clear();
  return Conductor(links, request).run();
}

}  // namespace rankcheck
