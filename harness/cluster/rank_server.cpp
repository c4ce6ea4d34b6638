#include "harness/cluster/rank_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <utility>

#include "harness/base/channel.h"
#include "harness/cluster/carrier.h"
#include "harness/cluster/protocol.h"
#include "harness/cluster/sockets.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

// A rank's calls go to the worker first. Their data moves when the worker says that they agree.
class RankServer final : public Transport {
 public:
  RankServer(int socket, RankPosition position, std::shared_ptr<Carrier> carrier)
      : socket_(socket), position_(std::move(position)), carrier_(std::move(carrier)) {}

  void serve(const std::vector<Plan>& plans) {
    while (const std::optional<Order> order = next_order()) {
      const Play& play = std::get<Play>(*order);
      const auto plan = std::ranges::find_if(plans, [&](const Plan& each) {
        return each.subject.name == play.subject && each.subject.target == play.target;
      });
      TORCH_CHECK(plan != plans.end(), "rank ", position_.rank, " has no subject \"", play.subject,
                  "\"; every machine needs the same files at the same paths");
      calls_.clear();
      posted_ = 0;
      ++runs_;
      RankContext context(*this, position_.rank, play.test_case.world_size());
      // A case may use only the first ranks of this machine.
      const int from_first_here = context.world_size - (position_.rank - position_.local_rank);
      context.node = {.rank = position_.local_rank,
                      .size = std::min(position_.local_size, from_first_here)};
      const RankMessage report =
          play_rank(subject_role(*plan, play.test_case, play.batch, play.options));
      std::fflush(nullptr);
      send_message(socket_, report);
    }
  }

  std::shared_ptr<Request> post(Call call) override {
    const int id = posted_++;
    const Post message{outline_of(call)};
    calls_.emplace(id, std::move(call));
    ask(message);
    return std::make_shared<RemoteRequest>(*this, id);
  }

 private:
  class RemoteRequest final : public Request {
   public:
    RemoteRequest(RankServer& server, int id) : server_(server), id_(id), run_(server.runs_) {}

    void wait() override { finish(/*blocks=*/true); }
    bool poll() override { return finish(/*blocks=*/false); }
    [[nodiscard]] int source() const override { return source_; }

   private:
    bool finish(bool blocks) {
      if (finished_ || run_ != server_.runs_) return true;
      const Answer answer = server_.ask(Await{.id = id_, .blocks = blocks});
      source_ = answer.source;
      return finished_ = answer.finished;
    }

    RankServer& server_;
    int id_;
    std::int64_t run_;
    bool finished_ = false;
    int source_ = kAnySource;
  };

  Answer ask(const RankMessage& question) {
    send_message(socket_, question);
    const std::optional<Order> order = next_order();
    if (!order) _exit(0);
    const auto& answer = std::get<Answer>(*order);
    if (answer.stop) throw std::runtime_error(*answer.stop);
    return answer;
  }

  // The next Play or Answer. Other orders are carried out here.
  std::optional<Order> next_order() {
    while (std::optional<Order> order = receive_message<Order>(socket_)) {
      if (std::holds_alternative<Play>(*order) || std::holds_alternative<Answer>(*order))
        return order;
      Ack ack;
      try {
        carry_out(*order);
      } catch (const c10::Error& error) {
        ack.error = error.what_without_backtrace();
      } catch (const std::exception& error) {
        ack.error = error.what();
      }
      ack.open_groups = carrier_->open_groups();
      send_message(socket_, RankMessage(ack));
    }
    return std::nullopt;
  }

  void carry_out(const Order& order) {
    const PlainOps plain;
    if (const auto* open = std::get_if<OpenGroup>(&order)) carrier_->open_group(open->members);
    if (std::holds_alternative<CloseGroups>(order)) carrier_->close_groups();
    const auto* carry = std::get_if<Carry>(&order);
    if (carry == nullptr) return;
    std::vector<Call> calls;
    for (const auto& [id, peer] : carry->ids_and_peers) {
      calls.push_back(std::move(calls_.extract(id).mapped()));
      calls.back().peer = peer;
    }
    carrier_->carry(carry->members, calls);
  }

  int socket_;
  RankPosition position_;
  std::shared_ptr<Carrier> carrier_;
  std::map<int, Call> calls_;  // Posted, and not yet carried.
  int posted_ = 0;
  std::int64_t runs_ = 0;
};

}  // namespace

void serve_as_rank(const Invitation& invitation, RankPosition position, const RealBackend& backend,
                   const std::vector<Plan>& plans) {
  Hello hello{.rank = position.rank, .process = getpid()};
  std::optional<c10d::TCPStore> store;
  if (position.rank == 0) {
    const int listener = listen_on(invitation.host);
    const auto port = static_cast<std::uint16_t>(port_of(listener));
    store.emplace(
        invitation.host,
        c10d::TCPStoreOptions{
            .port = port, .isServer = true, .waitWorkers = false, .masterListenFd = listener});
    hello.store_port = port;
  }
  const int socket = connect_to(invitation.host, invitation.port);
  send(socket, invitation.token.data(), invitation.token.size(), MSG_NOSIGNAL);
  send_message(socket, hello);
  const std::optional<Welcome> welcome = receive_message<Welcome>(socket);
  if (!welcome) return;
  position.address = own_address_of(socket);
  position.store_host = invitation.host;
  position.store_port = welcome->store_port;
  // Never destroyed: a backend's teardown may wait for ranks that have gone.
  RankServer& server = *new RankServer(socket, position, backend.connect(position));
  send_message(socket, RankMessage(Ack()));
  server.serve(plans);
}

}  // namespace rankcheck
