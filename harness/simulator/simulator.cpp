#include "harness/simulator/simulator.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "harness/base/heartbeat.h"
#include "harness/calls/backend.h"
#include "harness/calls/rank_context.h"
#include "harness/tensors/random_state.h"

namespace rankcheck {
namespace {

constexpr std::size_t kCallsShown = 3;
constexpr int kRanksShown = 16;
// Polls in a row, for each rank, with no call made or completed, after which ranks count as stuck.
constexpr int kPatience = 1000;

bool has_large_buffers(const Call& call) {
  constexpr std::int64_t kMostElements = 1 << 12;
  std::int64_t elements = 0;
  for (const at::Tensor& each : call.inputs) elements += each.numel();
  for (const at::Tensor& each : call.outputs) elements += each.numel();
  return elements > kMostElements;
}

}  // namespace

class Simulator::Ticket final : public Request {
 public:
  Ticket(Simulator& owner, int own_rank, Call call)
      : simulator(&owner), rank(own_rank), posted(std::make_shared<PostedCall>(std::move(call))) {}

  void wait() override {
    if (simulator != nullptr) simulator->wait(*this);
  }
  bool poll() override { return simulator == nullptr || simulator->poll(*this); }
  [[nodiscard]] int source() const override { return sender; }
  [[nodiscard]] const Call& call() const { return posted->call; }

  Simulator* simulator;  // Null once the results are delivered, or the run is over.
  int rank;
  std::shared_ptr<const PostedCall> posted;
  std::shared_ptr<Exchange> exchange;  // Set when all participants have called.
  int place = 0;                       // In the exchange.
  int sender = kAnySource;
  int id = 0;  // In the order of issue.
};

Simulator::Simulator(int ranks, std::uint32_t schedule, bool eager, CarryMeeting carry)
    : scheduler_(ranks, schedule, [this] { on_stall(); }),
      eager_(eager),
      carry_(std::move(carry)),
      ranks_(ranks) {}

void Simulator::run(const std::function<void(int)>& body) {
  scheduler_.run([&](int rank) {
    const RankContext context(*this, rank, static_cast<int>(ranks_.size()));
    body(rank);
  });
  check_leftovers();
  check_issue_order();
}

void Simulator::fail(Failure failure) {
  if (failure_) return;
  failure_ = std::move(failure);
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) scheduler_.wake(rank);
}

void Simulator::throw_if_failed() const {
  if (failure_) throw std::runtime_error("rankcheck stopped this rank, since the run has failed");
}

std::shared_ptr<Request> Simulator::post(Call call) {
  throw_if_failed();
  const int rank = RankContext::current().rank;
  Heartbeat::current()->start_turn(rank);
  const auto ticket = std::make_shared<Ticket>(*this, rank, std::move(call));
  RankState& state = ranks_[rank];
  const Call& posted = ticket->call();
  ticket->id = order_.add(rank, posted.batch, posted.rules.nccl);
  if (posted.peer == kAnySource) has_fixed_order_ = false;
  if (const Ticket* last = state.open.empty() ? nullptr : state.open.back().get();
      last != nullptr && !last->exchange) {
    overtaken_.push_back({last->id, rank, summary_of(last->call()), last->call().rules});
  }
  state.open.push_back(ticket);
  state.latest.push_back({.id = ticket->id, .call = ticket->posted});
  if (has_large_buffers(posted)) state.latest.back().call = summary_of(posted);
  if (state.latest.size() > kCallsShown) state.latest.pop_front();
  ++state.calls;
  fruitless_polls_ = 0;
  if (is_point_to_point(ticket->call().operation)) {
    match_peer(ticket);
  } else {
    join_collective(ticket);
  }
  if (eager_) complete_open_calls(rank);
  return ticket;
}

void Simulator::join_collective(const TicketPtr& ticket) {
  const Call& call = ticket->call();
  GroupState& group = groups_[call.group->name];
  const std::size_t ordinal = group.calls_of_rank[ticket->rank]++;
  std::vector<TicketPtr>& arrived = group.gathering[ordinal];
  arrived.push_back(ticket);
  // A disagreement is reported once every rank has got as far as it can, to show all their calls.
  const bool everyone = std::ssize(arrived) == current_size_of(*call.group);
  if (!everyone || std::ranges::any_of(arrived, [&](const TicketPtr& other) {
        return compare_calls(call, other->call()).has_value();
      })) {
    return;
  }
  std::vector<TicketPtr> members = std::move(arrived);
  group.gathering.erase(ordinal);
  std::ranges::sort(members, {}, [](const TicketPtr& each) { return each->call().group_rank; });
  complete(members);
}

void Simulator::match_peer(const TicketPtr& ticket) {
  std::list<TicketPtr>& unmatched = groups_[ticket->call().group->name].unmatched;
  const bool sends = ticket->call().operation == Operation::send;
  const auto peer = std::ranges::find_if(unmatched, [&](const TicketPtr& other) {
    return sends ? is_pair(ticket->call(), other->call()) : is_pair(other->call(), ticket->call());
  });
  if (peer == unmatched.end()) {
    unmatched.push_back(ticket);
    return;
  }
  const std::vector pair = sends ? std::vector{ticket, *peer} : std::vector{*peer, ticket};
  unmatched.erase(peer);
  pair.back()->sender = pair.front()->call().group_rank;
  complete(pair);
}

void Simulator::complete(const std::vector<TicketPtr>& tickets) {
  std::vector<std::shared_ptr<const PostedCall>> posted;
  posted.reserve(tickets.size());
  for (const TicketPtr& ticket : tickets) posted.push_back(ticket->posted);
  const auto exchange = std::make_shared<Exchange>(std::move(posted));
  if (const auto violation = check_meeting(exchange->meeting(), warnings_)) {
    report(*violation, tickets.front()->call().step);
    return;
  }
  if (const auto failure = carry_ ? carry_(exchange->meeting()) : std::nullopt) {
    fail(*failure);
    return;
  }
  const int meeting = order_.new_meeting();
  for (int place = 0; place < std::ssize(tickets); ++place) {
    Ticket& ticket = *tickets[place];
    ticket.exchange = exchange;
    ticket.place = place;
    order_.put(ticket.id, meeting);
    const RankState& state = ranks_[ticket.rank];
    if (state.awaited == &ticket || state.may_give_up) scheduler_.wake(ticket.rank);
  }
}

// Blocking here could deadlock where the subject does not, as in an irecv before its isend, so a
// rank gives up when nobody else can move.
void Simulator::complete_open_calls(int rank) {
  RankState& state = ranks_[rank];
  state.may_give_up = true;
  while (true) {
    throw_if_failed();
    for (const TicketPtr& ticket : std::list(state.open)) {
      if (ticket->exchange) deliver(*ticket);
    }
    if (state.open.empty() || !state.may_give_up) break;
    switch_away([&] { scheduler_.sleep(rank); });
  }
  state.may_give_up = false;
}

void Simulator::switch_away(const std::function<void()>& pause) {
  const KeptRandomState random_state(RankContext::current().device);
  if (RankHost* host = RankContext::current().host) {
    host->while_others_run(pause);
  } else {
    pause();
  }
}

void Simulator::wait(Ticket& ticket) {
  const int rank = RankContext::current().rank;
  TORCH_CHECK(rank == ticket.rank, "rank ", rank, " waits for work that rank ", ticket.rank,
              " started; ranks in C++ share global variables");
  throw_if_failed();
  if (!ticket.exchange) {
    ranks_[rank].awaited = &ticket;
    switch_away([&] { scheduler_.sleep(rank); });
    ranks_[rank].awaited = nullptr;
    throw_if_failed();
  }
  deliver(ticket);
}

bool Simulator::poll(Ticket& ticket) {
  has_fixed_order_ = false;
  if (!ticket.exchange) {
    if (++fruitless_polls_ > kPatience * std::ssize(ranks_)) on_stall();
    switch_away([&] { scheduler_.yield(RankContext::current().rank); });
  }
  throw_if_failed();
  if (!ticket.exchange) return false;
  wait(ticket);
  return true;
}

bool Simulator::has_delivered(const Request& request) {
  return dynamic_cast<const Ticket&>(request).simulator == nullptr;
}

void Simulator::report_change_before_wait(const Request& request) {
  const auto& ticket = dynamic_cast<const Ticket&>(request);
  report(ChangedBeforeWait{.rank = ticket.rank, .call = summary_of(ticket.call())},
         ticket.call().step);
  throw_if_failed();
}

void Simulator::deliver(Ticket& ticket) {
  if (ticket.posted->inputs_changed()) report_change_before_wait(ticket);
  if (!carry_) ticket.exchange->deliver(ticket.place);
  ticket.exchange.reset();
  ticket.simulator = nullptr;
  ranks_[ticket.rank].open.remove_if([&](const TicketPtr& open) { return open.get() == &ticket; });
}

void Simulator::on_stall() {
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    if (!std::exchange(ranks_[rank].may_give_up, false)) continue;
    scheduler_.wake(rank);
    return;
  }
  int step = 0;
  for (const RankState& state : ranks_) {
    if (!state.open.empty()) step = std::max(step, state.open.front()->call().step);
  }
  for (const auto& [name, group] : groups_) {
    for (const auto& [ordinal, arrived] : group.gathering) {
      for (const TicketPtr& ticket : arrived) {
        if (const auto violation = compare_calls(arrived.front()->call(), ticket->call())) {
          report(*violation, step);
        }
      }
    }
  }
  report(NeverJoined(), step);
}

void Simulator::check_leftovers() {
  for (const RankState& state : ranks_) {
    for (const TicketPtr& ticket : state.open) {
      if (!ticket->exchange && !failure_) on_stall();
      if (!failure_)
        add_warning(warnings_, warning_about(ticket->call(), "nobody waits for some work"));
      ticket->simulator = nullptr;
      has_fixed_order_ = false;
    }
  }
}

void Simulator::check_issue_order() {
  if (failure_ || overtaken_.empty()) return;
  const auto first_stuck = [&](bool only_on_nccl) {
    const std::vector<bool> stuck = order_.stuck_calls(only_on_nccl);
    return std::ranges::find_if(overtaken_, [&](const Overtaken& each) { return stuck[each.id]; });
  };
  if (first_stuck(false) == overtaken_.end()) return;
  has_fixed_order_ = false;
  const auto stuck = first_stuck(true);
  if (stuck == overtaken_.end()) return;
  const std::string reason = is_point_to_point(stuck->call.operation)
                                 ? "sends and receives that are not in one batch form a cycle"
                                 : "ranks issue this call and others in different orders";
  if (stuck->rules.are_binding) {
    report(MayHang{.rank = stuck->rank, .backend = "NCCL", .call = stuck->call, .reason = reason},
           0);
  } else {
    add_warning(warnings_, {.problem = "NCCL may hang, since " + reason,
                            .operation = stuck->call.operation,
                            .origin = stuck->call.origin});
  }
}

void Simulator::report(const Evidence& violation, int step) {
  fail({.evidence = violation, .property = kCollectives, .step = step, .trace = trace_ranks()});
}

std::vector<RankCalls> Simulator::trace_ranks() const {
  std::vector<RankCalls> trace(std::min<int>(kRanksShown, std::ssize(ranks_)));
  for (int rank = 0; rank < std::ssize(trace); ++rank) {
    const RankState& state = ranks_[rank];
    trace[rank].finished = scheduler_.is_finished(rank);
    auto ordinal = static_cast<int>(state.calls - state.latest.size());
    for (const PastCall& past : state.latest) {
      const bool stuck = std::ranges::any_of(state.open, [&](const TicketPtr& ticket) {
        return ticket->id == past.id && !ticket->exchange;
      });
      const auto* summary = std::get_if<CallSummary>(&past.call);
      trace[rank].calls.push_back(
          {.ordinal = ++ordinal,
           .call = summary != nullptr ? *summary : summary_of(std::get<0>(past.call)->call),
           .stuck = stuck});
    }
  }
  return trace;
}

}  // namespace rankcheck
