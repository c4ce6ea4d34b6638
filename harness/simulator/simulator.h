#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "harness/calls/agreement.h"
#include "harness/record/failure.h"
#include "harness/simulator/exchange.h"
#include "harness/simulator/issue_order.h"
#include "harness/simulator/scheduler.h"

namespace rankcheck {

// Moves the data of a meeting in the simulator's place, or says why it could not.
using CarryMeeting = std::function<std::optional<Failure>(Meeting)>;

// A world of ranks in one process, as strict as the worst legal backend: nothing completes until
// every participant has called, and results appear only at the wait.
class Simulator final : public Transport {
 public:
  // With `eager`, each call completes as soon as it can, waited for or not.
  Simulator(int ranks, std::uint32_t schedule, bool eager = false, CarryMeeting carry = {});

  // Runs `body` on each rank, under its own RankContext. It must not throw. Call this once.
  void run(const std::function<void(int)>& body);

  // Keeps the first failure. From then on, every rank's calls and waits throw.
  void fail(Failure failure);

  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }
  [[nodiscard]] const std::vector<CallWarning>& warnings() const { return warnings_; }

  std::shared_ptr<Request> post(Call call) override;

  // For a rank whose buffers are in another process. The request must be one of this simulator's.
  static bool has_delivered(const Request& request);
  void report_change_before_wait(const Request& request);

  // After the run: whether its calls would pair up alike at any timing, and on one communicator for
  // each set of ranks.
  [[nodiscard]] bool has_fixed_order() const { return has_fixed_order_; }

 private:
  class Ticket;
  using TicketPtr = std::shared_ptr<Ticket>;

  // Summing a call up costs more than keeping it, unless that keeps large buffers alive.
  struct PastCall {
    int id = 0;
    std::variant<std::shared_ptr<const PostedCall>, CallSummary> call;
  };

  struct RankState {
    std::list<TicketPtr> open;  // Not yet waited for.
    std::deque<PastCall> latest;
    std::size_t calls = 0;
    const Ticket* awaited = nullptr;
    bool may_give_up = false;
  };

  struct GroupState {
    std::map<int, std::size_t> calls_of_rank;
    std::map<std::size_t, std::vector<TicketPtr>> gathering;  // By the call's ordinal.
    std::list<TicketPtr> unmatched;                           // Sends and receives.
  };

  // A call that was still unmatched when its rank made the next. Any cycle has one.
  struct Overtaken {
    int id = 0;
    int rank = 0;
    CallSummary call;
    Rules rules;
  };

  void join_collective(const TicketPtr& ticket);
  void match_peer(const TicketPtr& ticket);
  void complete(const std::vector<TicketPtr>& tickets);
  void complete_open_calls(int rank);
  void wait(Ticket& ticket);
  bool poll(Ticket& ticket);
  void deliver(Ticket& ticket);
  void switch_away(const std::function<void()>& pause);
  void throw_if_failed() const;
  void on_stall();
  void check_leftovers();
  void check_issue_order();
  void report(const Evidence& violation, int step);
  [[nodiscard]] std::vector<RankCalls> trace_ranks() const;

  Scheduler scheduler_;
  bool eager_;
  CarryMeeting carry_;
  std::vector<RankState> ranks_;
  std::map<std::string, GroupState> groups_;
  IssueOrder order_;
  std::vector<Overtaken> overtaken_;
  bool has_fixed_order_ = true;
  int fruitless_polls_ = 0;
  std::optional<Failure> failure_;
  std::vector<CallWarning> warnings_;
};

}  // namespace rankcheck
