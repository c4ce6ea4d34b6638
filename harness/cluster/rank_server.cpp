#include "harness/cluster/rank_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <utility>

#include "harness/base/channel.h"
#include "harness/cluster/carrier.h"
#include "harness/cluster/free_transport.h"
#include "harness/cluster/player.h"
#include "harness/cluster/remote_transport.h"
#include "harness/cluster/sockets.h"
#include "harness/tensors/gpu.h"
#include "harness/tensors/tensors.h"

namespace rankcheck {
namespace {

// A rank's calls go to the worker first. Their data moves when the worker says that they agree.
class RankServer {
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
      FreeTransport straight(*carrier_);
      remote_ = std::make_shared<RemoteTransport>(socket_, /*sends_numbers=*/false,
                                                  [this] { return next_answer(); });
      RankContext context(play.is_free ? static_cast<Transport&>(straight) : *remote_,
                          position_.rank, play.test_case.world_size());
      context.claim_process();
      // A case may use only the first ranks of this machine.
      const int from_first_here = context.world_size - (position_.rank - position_.local_rank);
      context.node = {.rank = position_.local_rank,
                      .size = std::min(position_.local_size, from_first_here)};
      send_message(socket_, RankMessage(play_order(*plan, play)));
    }
  }

 private:
  Answer next_answer() {
    const std::optional<Order> order = next_order();
    if (!order) _exit(0);
    return std::get<Answer>(*order);
  }

  // The next Play or Answer. Other orders are carried out here.
  std::optional<Order> next_order() {
    while (std::optional<Order> order = receive_message<Order>(socket_)) {
      if (std::holds_alternative<Play>(*order) || std::holds_alternative<Answer>(*order))
        return order;
      Ack ack;
      try {
        carry_out(*order, ack);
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

  void carry_out(const Order& order, Ack& ack) {
    const PlainOps plain;
    if (const auto* open = std::get_if<OpenGroup>(&order)) carrier_->open_group(open->members);
    if (std::holds_alternative<CloseGroups>(order)) carrier_->close_groups();
    std::vector<Call> calls;
    if (const auto* carry = std::get_if<Carry>(&order)) {
      for (const auto& [id, peer] : carry->ids_and_peers) {
        Call& call = calls.emplace_back(remote_->open_call(id));
        call.peer = peer;
        call.tag = 0;  // Messages are paired before they get here, so tags have done their work.
      }
      carrier_->carry(carry->members, calls);
    }
    if (const auto* copies = std::get_if<CarryCopies>(&order)) {
      for (const CallOutline& each : copies->calls) {
        const bool on_gpu = copies->on_gpu && !each.plain.has_host_tensor;
        calls.push_back(call_like(each, on_gpu ? claim_gpu() : at::Device(at::kCPU)));
      }
      carrier_->carry(copies->members, calls);
      for (const Call& call : calls) ack.outputs.push_back(numbers_of(call.outputs));
    }
  }

  int socket_;
  RankPosition position_;
  std::shared_ptr<Carrier> carrier_;
  std::shared_ptr<RemoteTransport> remote_;  // Of the latest run.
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
