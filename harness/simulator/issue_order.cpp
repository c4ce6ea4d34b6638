#include "harness/simulator/issue_order.h"

#include <deque>
#include <map>

namespace rankcheck {

int IssueOrder::add(int rank, int batch, bool on_nccl) {
  calls_.push_back({.rank = rank, .batch = batch, .on_nccl = on_nccl});
  return static_cast<int>(calls_.size()) - 1;
}

std::vector<bool> IssueOrder::stuck_calls(bool only_on_nccl) const {
  struct Queue {
    std::deque<int> waiting;
    int running = 0;
  };
  std::map<int, Queue> queues;
  std::vector<std::vector<int>> members(meetings_);
  std::vector<bool> stuck(calls_.size());
  for (int id = 0; id < std::ssize(calls_); ++id) {
    const Issued& call = calls_[id];
    if (call.meeting < 0 || (only_on_nccl && !call.on_nccl)) continue;
    queues[call.rank].waiting.push_back(id);
    members[call.meeting].push_back(id);
    stuck[id] = true;
  }

  std::vector<std::size_t> arrived(meetings_);
  std::vector<int> complete;
  const auto start_next = [&](Queue& queue) {
    for (int batch = 0; !queue.waiting.empty(); queue.waiting.pop_front()) {
      const Issued& call = calls_[queue.waiting.front()];
      if (queue.running > 0 && (batch == 0 || call.batch != batch)) return;
      batch = call.batch;
      ++queue.running;
      if (++arrived[call.meeting] == members[call.meeting].size()) complete.push_back(call.meeting);
    }
  };
  for (auto& [rank, queue] : queues) start_next(queue);
  while (!complete.empty()) {
    const int meeting = complete.back();
    complete.pop_back();
    for (const int id : members[meeting]) {
      stuck[id] = false;
      Queue& queue = queues[calls_[id].rank];
      if (--queue.running == 0) start_next(queue);
    }
  }
  return stuck;
}

}  // namespace rankcheck
