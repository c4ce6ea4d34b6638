#include "harness/cluster/remote_transport.h"

#include <thread>

#include "harness/base/channel.h"

namespace rankcheck {

class RemoteTransport::RemoteRequest final : public Request {
 public:
  void wait() override {
    // A question holds up the rank's other threads, whose calls this one's answer may depend on.
    RankHost* host = RankContext::current().host;
    const bool blocks = host == nullptr || !host->has_other_threads();
    for (int polls = 0; !finish(blocks); ++polls) {
      std::this_thread::sleep_for(std::chrono::microseconds(polls));
    }
  }
  bool poll() override { return finish(/*blocks=*/false); }
  [[nodiscard]] int source() const override { return sender; }

  std::weak_ptr<RemoteTransport> transport;
  int id = 0;
  Call call;
  std::optional<PostedCall> posted;  // Where the worker has only copies of the buffers.
  int sender = kAnySource;

 private:
  bool finish(bool blocks) {
    const std::shared_ptr<RemoteTransport> owner = transport.lock();
    return !owner || owner->finish(*this, blocks);
  }
};

std::shared_ptr<Request> RemoteTransport::post(Call call) {
  const Post message{.call = outline_of(call, sends_numbers_), .wants_numbers = sends_numbers_};
  const auto request = std::make_shared<RemoteRequest>();
  request->transport = weak_from_this();
  if (sends_numbers_) request->posted.emplace(call);
  request->call = std::move(call);
  const std::scoped_lock lock(one_question_);
  request->id = posted_++;
  open_.emplace(request->id, request);
  ask(message);
  return request;
}

const Call& RemoteTransport::open_call(int id) const {
  return open_.at(id)->call;
}

bool RemoteTransport::finish(RemoteRequest& request, bool blocks) {
  const bool has_changed_inputs = request.posted && request.posted->inputs_changed();
  const std::scoped_lock lock(one_question_);
  if (open_.contains(request.id)) {
    ask(Await{.id = request.id, .blocks = blocks, .has_changed_inputs = has_changed_inputs});
  }
  return !open_.contains(request.id);
}

void RemoteTransport::ask(const RankMessage& question) {
  send_message(socket_, question);
  const Answer answer = next_answer_();
  if (answer.stop) throw std::runtime_error(*answer.stop);
  for (const Arrival& arrival : answer.arrivals) {
    const std::shared_ptr<RemoteRequest> request = std::move(open_.extract(arrival.id).mapped());
    request->sender = arrival.source;
    fill(request->call.outputs, arrival.outputs);
  }
}

}  // namespace rankcheck
