#include "harness/runner/pool.h"

#include <poll.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "harness/runner/interrupt.h"
#include "harness/world/real_world.h"

namespace rankcheck {

struct Pool::Task {
  Job job;
  std::optional<Reply> reply;
};

// It has a worker for as long as it has tasks. The first of them is running.
struct Pool::Lane {
  std::unique_ptr<Worker> worker;
  std::deque<Task*> tasks;
  Pulse::Clock::time_point started;
};

void Pool::assign(Task& task, Lane& lane) {
  if (RealWorld* world = plan_.real_world;
      world != nullptr && !world->is_fit() && !task.job.on_simulator) {
    idle_.clear();
    world->restart();
  }
  if (!lane.worker) {
    if (idle_.empty()) {
      idle_.push_back(std::make_unique<Worker>(plan_, settings_.show_output, serve_batch_));
    }
    lane.worker = std::move(idle_.back());
    idle_.pop_back();
    lane.started = Pulse::Clock::now();
    lane.worker->start_clock();
  }
  lane.tasks.push_back(&task);
  lane.worker->send(task.job);
}

void Pool::finish_first(Lane& lane, Reply reply) {
  const bool is_usable = lane.worker->is_alive() && !reply.retires;
  lane.tasks.front()->reply = std::move(reply);
  lane.tasks.pop_front();
  lane.started = Pulse::Clock::now();
  if (is_usable) {
    if (lane.tasks.empty()) idle_.push_back(std::move(lane.worker));
    return;
  }
  lane.worker.reset();
  for (Task* task : std::exchange(lane.tasks, {})) assign(*task, lane);
}

void Pool::await_any(std::vector<Lane>& lanes, Seconds timeout) {
  constexpr int kMillisecondsBetweenLooks = 50;
  std::vector<pollfd> sockets;
  sockets.reserve(lanes.size());
  for (const Lane& lane : lanes) {
    sockets.push_back({.fd = lane.worker ? lane.worker->socket() : -1, .events = POLLIN});
  }
  poll(sockets.data(), sockets.size(), kMillisecondsBetweenLooks);
  if (is_interrupted()) throw Interrupted();
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    Lane& lane = lanes[i];
    if (sockets[i].revents != 0) {
      if (lane.tasks.front()->job.kind != Job::Kind::batch) {
        slowest_job_ = std::max<Seconds>(slowest_job_, Pulse::Clock::now() - lane.started);
      }
      finish_first(lane, lane.worker->collect());
    } else if (lane.worker && lane.worker->time_in_run() > timeout) {
      finish_first(lane, lane.worker->stop_as_hung(timeout));
    }
  }
}

void Pool::run_in_order(const std::function<std::optional<Job>()>& next,
                        const std::function<bool(const Job&, const Reply&)>& consume,
                        std::optional<Seconds> timeout, bool sends_ahead) {
  // Bounds the replies that pile up behind one slow job.
  constexpr std::size_t kLookAhead = 256;
  const bool is_simulated = plan_.real_world == nullptr;
  const std::size_t depth = sends_ahead && is_simulated ? 2 : 1;
  std::deque<Task> tasks;
  std::vector<Lane> lanes(is_simulated ? settings_.jobs : 1);
  const auto load = [](const Lane& lane) { return lane.tasks.size(); };
  bool more = true;
  while (true) {
    while (more && tasks.size() < kLookAhead + (depth * lanes.size())) {
      Lane& lane = *std::ranges::min_element(lanes, {}, load);
      if (load(lane) == depth) break;
      std::optional<Job> job = next();
      more = job.has_value();
      if (job) assign(tasks.emplace_back(Task{.job = std::move(*job)}), lane);
    }
    if (tasks.empty()) return;
    await_any(lanes, timeout.value_or(settings_.timeout));
    for (; !tasks.empty() && tasks.front().reply; tasks.pop_front()) {
      if (!consume(tasks.front().job, *tasks.front().reply)) return;
    }
  }
}

Reply Pool::run(const Job& job, std::optional<Seconds> timeout) {
  std::optional<Job> pending = job;
  Reply answer;
  run_in_order([&] { return std::exchange(pending, std::nullopt); },
               [&](const Job&, const Reply& reply) {
                 answer = reply;
                 return true;
               },
               timeout);
  return answer;
}

}  // namespace rankcheck
