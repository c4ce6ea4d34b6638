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
  RankServer(int socket, int rank, std::shared_ptr<Carrier> carrier)
      : socket_(socket), rank_(rank), carrier_(std::move(carrier)) {}

  void serve(const std::vector<Plan>& plans) {
    while (const std::optional<Json> order = next_order()) {
      const auto plan = std::ranges::find_if(plans, [&](const Plan& each) {
        return each.subject.name == order->at("subject").get<std::string>() &&
               each.subject.target == order->at("target").get<std::string>();
      });
      TORCH_CHECK(plan != plans.end(), "rank ", rank_, " has no subject ",
                  order->at("subject").dump(),
                  "; every machine needs the same files at the same paths");
      const auto test_case = order->at("case").get<Case>();
      const auto batch = order->at("batch").get<Batch>();
      const auto options = order->at("options").get<RunOptions>();
      calls_.clear();
      posted_ = 0;
      ++runs_;
      const RankContext context(*this, rank_, test_case.world_size());
      const RankReport report =
          play_rank({.plan = *plan, .test_case = test_case, .batch = batch, .options = options});
      std::fflush(nullptr);
      send_message(socket_, {{"is", "done"}, {"report", report}});
    }
  }

  std::shared_ptr<Request> post(Call call) override {
    const int id = posted_++;
    const Json outline = outline_of(call);
    calls_.emplace(id, std::move(call));
    ask({{"is", "post"}, {"call", outline}});
    return std::make_shared<RemoteRequest>(*this, id);
  }

 private:
  class RemoteRequest final : public Request {
   public:
    RemoteRequest(RankServer& server, int id) : server_(server), id_(id), run_(server.runs_) {}

    void wait() override { finish("wait"); }
    bool poll() override { return finish("poll"); }
    [[nodiscard]] int source() const override { return source_; }

   private:
    bool finish(const char* how) {
      if (finished_ || run_ != server_.runs_) return true;
      const Json answer = server_.ask({{"is", how}, {"id", id_}});
      source_ = answer.at("source");
      return finished_ = answer.at("finished");
    }

    RankServer& server_;
    int id_;
    std::int64_t run_;
    bool finished_ = false;
    int source_ = kAnySource;
  };

  Json ask(const Json& question) {
    send_message(socket_, question);
    std::optional<Json> answer = next_order();
    if (!answer) _exit(0);
    if (answer->contains("stop")) throw std::runtime_error(answer->at("stop").get<std::string>());
    return std::move(*answer);
  }

  // The next `run` or `answer`. Other orders can come at any time, and are carried out here.
  std::optional<Json> next_order() {
    while (std::optional<Json> order = receive_message(socket_)) {
      if (order->at("is") == "run" || order->at("is") == "answer") return order;
      Json ack{{"is", "ack"}};
      try {
        carry_out(*order);
      } catch (const c10::Error& error) {
        ack["error"] = error.what_without_backtrace();
      } catch (const std::exception& error) {
        ack["error"] = error.what();
      }
      send_message(socket_, ack);
    }
    return std::nullopt;
  }

  void carry_out(const Json& order) {
    const PlainOps plain;
    if (order.at("is") == "open") carrier_->open_group(order.at("members"));
    if (order.at("is") != "carry") return;
    std::vector<Call> calls;
    for (const Json& each : order.at("calls")) {
      calls.push_back(std::move(calls_.extract(each.at("id").get<int>()).mapped()));
      calls.back().peer = each.at("peer");
    }
    carrier_->carry(order.at("members"), calls);
  }

  int socket_;
  int rank_;
  std::shared_ptr<Carrier> carrier_;
  std::map<int, Call> calls_;  // Posted, and not yet carried.
  int posted_ = 0;
  std::int64_t runs_ = 0;
};

}  // namespace

void serve_as_rank(const Invitation& invitation, RankPosition position, const RealBackend& backend,
                   const std::vector<Plan>& plans) {
  Json hello{{"rank", position.rank}, {"process", getpid()}};
  std::optional<c10d::TCPStore> store;
  if (position.rank == 0) {
    const int listener = listen_on(invitation.host);
    const auto port = static_cast<std::uint16_t>(port_of(listener));
    store.emplace(
        invitation.host,
        c10d::TCPStoreOptions{
            .port = port, .isServer = true, .waitWorkers = false, .masterListenFd = listener});
    hello["store_port"] = port;
  }
  const int socket = connect_to(invitation.host, invitation.port);
  send(socket, invitation.token.data(), invitation.token.size(), MSG_NOSIGNAL);
  send_message(socket, hello);
  const std::optional<Json> welcome = receive_message(socket);
  if (!welcome) return;
  position.address = own_address_of(socket);
  position.store_host = invitation.host;
  position.store_port = welcome->at("store_port");
  // Never destroyed: a backend's teardown may wait for ranks that have gone.
  RankServer& server = *new RankServer(socket, position.rank, backend.connect(position));
  send_message(socket, {{"is", "ack"}});
  server.serve(plans);
}

}  // namespace rankcheck
