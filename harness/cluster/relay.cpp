#include "harness/cluster/relay.h"

#include <map>

#include "harness/base/channel.h"

namespace rankcheck {
namespace {

class RelayedCalls {
 public:
  explicit RelayedCalls(Simulator& simulator) : simulator_(simulator) {}

  Answer answer(const RankMessage& message) {
    Answer answer;
    try {
      if (const auto* post = std::get_if<Post>(&message)) {
        make(*post);
      } else {
        await(std::get<Await>(message));
      }
    } catch (const std::exception& error) {
      return {.stop = error.what()};
    }
    std::erase_if(open_, [&](const auto& entry) {
      const auto& [id, open] = entry;
      if (!Simulator::has_delivered(*open.request)) return false;
      answer.arrivals.push_back({id, open.request->source(), numbers_of(open.outputs)});
      return true;
    });
    return answer;
  }

 private:
  struct Open {
    std::shared_ptr<Request> request;
    std::vector<at::Tensor> outputs;  // Those that go back.
  };

  void make(const Post& post) {
    Call call = call_like(post.call);
    // It has its number even if the post throws, as it does in the rank's own count.
    const int id = call.id = made_++;
    Open open;
    if (post.wants_numbers) open.outputs = call.outputs;
    open.request = simulator_.post(std::move(call));
    open_.emplace(id, std::move(open));
  }

  void await(const Await& wanted) {
    Request& request = *open_.at(wanted.id).request;
    if (wanted.has_changed_inputs) simulator_.report_change_before_wait(request);
    if (wanted.blocks) request.wait();
    request.poll();
  }

  Simulator& simulator_;
  std::map<int, Open> open_;
  int made_ = 0;
};

}  // namespace

std::optional<Played> relay(Simulator& simulator, int socket, const Order& play,
                            const bool& is_broken) {
  // Once the run has failed, a rank that has not started need not.
  if (simulator.failure()) return Played();
  RelayedCalls calls(simulator);
  send_message(socket, play);
  while (std::optional<RankMessage> message = receive_message<RankMessage>(socket)) {
    if (auto* played = std::get_if<Played>(&*message)) return std::move(*played);
    const Order answer = calls.answer(*message);
    if (is_broken) break;
    send_message(socket, answer);
  }
  return std::nullopt;
}

}  // namespace rankcheck
