#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "harness/cluster/protocol.h"

namespace rankcheck {

// Takes one run's calls of a rank to the simulator in the worker. Any of the rank's threads may use
// it. Requests that outlive it count as finished.
class RemoteTransport final : public Transport,
                              public std::enable_shared_from_this<RemoteTransport> {
 public:
  // With `sends_numbers`, the data go through the worker too. `next_answer` waits for one.
  RemoteTransport(int socket, bool sends_numbers, std::function<Answer()> next_answer)
      : socket_(socket), sends_numbers_(sends_numbers), next_answer_(std::move(next_answer)) {}

  std::shared_ptr<Request> post(Call call) override;

  // One that has not arrived. For use within `next_answer`.
  [[nodiscard]] const Call& open_call(int id) const;

 private:
  class RemoteRequest;

  bool finish(RemoteRequest& request, bool blocks);
  void ask(const RankMessage& question);

  int socket_;
  bool sends_numbers_;
  std::function<Answer()> next_answer_;
  std::mutex one_question_;
  std::map<int, std::shared_ptr<RemoteRequest>> open_;
  int posted_ = 0;
};

}  // namespace rankcheck
