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
  std::unique_ptr<Worker> worker;  // Until the reply is in.
  Pulse::Clock::time_point started;
  Reply reply;
};

void Pool::assign(Task& task) {
  if (RealWorld* world = plan_.real_world;
      world != nullptr && !world->is_fit() && !task.job.on_simulator) {
    idle_.clear();
    world->restart();
  }
  if (idle_.empty())
    idle_.push_back(std::make_unique<Worker>(plan_, settings_.show_output, serve_batch_));
  task.worker = std::move(idle_.back());
  idle_.pop_back();
  task.started = Pulse::Clock::now();
  task.worker->start(task.job);
}

void Pool::await_any(const std::vector<Task*>& running, Seconds timeout) {
  constexpr int kMillisecondsBetweenLooks = 50;
  std::vector<pollfd> sockets;
  sockets.reserve(running.size());
  for (const Task* task : running) {
    sockets.push_back({.fd = task->worker->socket(), .events = POLLIN});
  }
  poll(sockets.data(), sockets.size(), kMillisecondsBetweenLooks);
  if (is_interrupted()) throw Interrupted();
  for (std::size_t i = 0; i < running.size(); ++i) {
    Task& task = *running[i];
    if (sockets[i].revents != 0) {
      task.reply = task.worker->collect();
      if (task.job.kind != Job::Kind::batch) {
        slowest_job_ = std::max<Seconds>(slowest_job_, Pulse::Clock::now() - task.started);
      }
    } else if (task.worker->time_in_run() > timeout) {
      task.reply = task.worker->stop_as_hung(timeout);
    } else {
      continue;
    }
    std::unique_ptr<Worker> worker = std::move(task.worker);
    if (worker->is_alive() && !task.reply.retires) idle_.push_back(std::move(worker));
  }
}

void Pool::run_in_order(const std::function<std::optional<Job>()>& next,
                        const std::function<bool(const Job&, const Reply&)>& consume,
                        std::optional<Seconds> timeout) {
  // Bounds the replies that pile up behind one slow job.
  constexpr std::size_t kLookAhead = 256;
  const int workers = plan_.real_world == nullptr ? settings_.jobs : 1;
  std::deque<Task> tasks;
  bool more = true;
  while (true) {
    std::vector<Task*> running;
    for (Task& task : tasks) {
      if (task.worker) running.push_back(&task);
    }
    while (more && std::ssize(running) < workers && tasks.size() < kLookAhead + workers) {
      std::optional<Job> job = next();
      more = job.has_value();
      if (!job) break;
      running.push_back(&tasks.emplace_back(Task{.job = std::move(*job)}));
      assign(tasks.back());
    }
    if (tasks.empty()) return;
    await_any(running, timeout.value_or(settings_.timeout));
    for (; !tasks.empty() && !tasks.front().worker; tasks.pop_front()) {
      if (!consume(tasks.front().job, tasks.front().reply)) return;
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
