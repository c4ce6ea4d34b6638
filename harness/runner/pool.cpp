#include "harness/runner/pool.h"

#include <poll.h>

#include <algorithm>
#include <deque>
#include <thread>
#include <utility>

#include "harness/base/interrupt.h"
#include "harness/plan/runtime.h"
#include "harness/runner/learning.h"
#include "harness/world/real_world.h"

namespace rankcheck {
namespace {

// How far ahead workers are supplied with small jobs. Waking the supervisor for each reply can cost
// a worker more than the job did, so the supervisor sleeps while they have enough.
class Supply {
 public:
  explicit Supply(std::size_t lanes) : lanes_(static_cast<double>(lanes)) {}

  void count_reply() { ++replies_; }

  [[nodiscard]] std::size_t depth() const {
    // So few messages fit into a socket's buffer, and neither side blocks as it sends.
    constexpr double kMostJobs = 32;
    return static_cast<std::size_t>(std::clamp(kStock / time_of_job(), 2.0, kMostJobs));
  }

  void sleep_while_they_last(std::size_t jobs) const {
    if (jobs > 2) std::this_thread::sleep_for(std::min(time_of_job() * jobs, kStock) / 3);
  }

 private:
  static constexpr Seconds kStock{0.06};

  [[nodiscard]] Seconds time_of_job() const {
    return replies_ == 0 ? kStock : Seconds(Heartbeat::Clock::now() - started_) * lanes_ / replies_;
  }

  double lanes_;
  double replies_ = 0;
  Heartbeat::Clock::time_point started_ = Heartbeat::Clock::now();
};

// The jobs that have yet to be sent.
class Backlog {
 public:
  explicit Backlog(const std::function<std::optional<Job>()>& next) : next_(next) {}

  std::optional<Job> take() {
    std::optional<Job> job;
    if (!again_.empty()) {
      job = std::move(again_.front());
      again_.pop_front();
    } else if (has_more_) {
      job = next_();
      has_more_ = job.has_value();
    }
    return job;
  }

  template <typename Task>
  void put_back(std::deque<Task> tasks) {
    for (; !tasks.empty(); tasks.pop_back()) again_.push_front(std::move(tasks.back().job));
  }

 private:
  const std::function<std::optional<Job>()>& next_;
  std::deque<Job> again_;
  bool has_more_ = true;
};

bool is_readable(int socket) {
  pollfd watched{.fd = socket, .events = POLLIN};
  return poll(&watched, 1, 0) > 0;
}

void throw_if_past(Pool::LastMoment last_moment) {
  if (last_moment && Heartbeat::Clock::now() > *last_moment) throw OutOfTime();
}

}  // namespace

struct Pool::Task {
  Job job;
  std::optional<Reply> reply;
  std::optional<Death> first_death;
  Needs given;
};

// It has a worker for as long as it has tasks. The first of them is running.
struct Pool::Lane {
  std::unique_ptr<Worker> worker;
  std::deque<Task*> tasks;
  Heartbeat::Clock::time_point started;
};

std::unique_ptr<Worker> Pool::take_worker(bool forks_ranks) {
  if (plan_.habits->needs.isolation != Isolation::threads) {
    std::erase_if(idle_, [](const auto& worker) { return !worker->forks_ranks(); });
  }
  const auto fit =
      std::ranges::find(idle_.rbegin(), idle_.rend(), forks_ranks, &Worker::forks_ranks);
  if (fit != idle_.rend()) {
    std::unique_ptr<Worker> worker = std::move(*fit);
    std::erase(idle_, nullptr);
    return worker;
  }
  if (Runtime* runtime = plan_.runtime(); runtime != nullptr && forks_ranks) {
    runtime->import_ahead(std::exchange(plan_.habits->late_imports, {}));
  }
  return std::make_unique<Worker>(plan_, forks_ranks, settings_.show_output, serve_batch_);
}

void Pool::assign(Task& task, Lane& lane) {
  if (RealWorld* world = plan_.real_world;
      world != nullptr && !world->is_fit() && !task.job.on_simulator) {
    idle_.clear();
    world->restart();
  }
  Needs& given = task.given = plan_.habits->needs;
  given.isolation = std::max(given.isolation, task.job.needs.isolation);
  if (!lane.worker) {
    lane.worker = take_worker(given.isolation != Isolation::threads);
    lane.started = Heartbeat::Clock::now();
    lane.worker->start_clock();
  }
  lane.tasks.push_back(&task);
  // A lane keeps its worker, which may have been taken for a second try or before a change.
  given.isolation = lane.worker->forks_ranks()
                        ? std::max(given.isolation, Isolation::kept_processes)
                        : Isolation::threads;
  const Needs own = std::exchange(task.job.needs, given);
  lane.worker->send(task.job);
  task.job.needs = own;
}

bool Pool::deserves_second_try(const Task& task, const Death& death) const {
  const RealWorld* world = plan_.real_world;
  const bool can_run = world == nullptr || world->is_fit() || world->can_restart();
  if (task.first_death || !can_run) return false;
  return is_killed_from_outside(death.failure) ||
         (!task.job.may_die && !deaths_.has_seen(death.failure));
}

void Pool::finish_first(Lane& lane, Reply reply) {
  const bool is_usable = lane.worker->is_alive() && !reply.retires && !reply.death;
  Task& task = *lane.tasks.front();
  if (reply.death && deserves_second_try(task, *reply.death)) {
    if (plan_.runtime() != nullptr && plan_.real_world == nullptr &&
        !is_killed_from_outside(reply.death->failure)) {
      task.job.needs.isolation = Isolation::new_processes;
    }
    task.first_death = std::move(reply.death);
  } else {
    if (task.first_death && !reply.death)
      reply.outcome.warnings.insert(deaths_.add(*task.first_death));
    reply.isolation = task.given.isolation;
    // It dies only where ranks or cases share a process.
    reply.remarks.wants_own_process |=
        task.first_death && !reply.death && task.given.isolation == Isolation::new_processes;
    task.reply = std::move(reply);
    lane.tasks.pop_front();
  }
  lane.started = Heartbeat::Clock::now();
  if (is_usable) {
    if (lane.tasks.empty()) idle_.push_back(std::move(lane.worker));
    return;
  }
  lane.worker.reset();
  for (Task* waiting : std::exchange(lane.tasks, {})) assign(*waiting, lane);
}

void Pool::await_any(std::vector<Lane>& lanes, const TimeLimit& limit) {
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
        slowest_job_ = std::max<Seconds>(slowest_job_, Heartbeat::Clock::now() - lane.started);
      }
      while (lane.worker && is_readable(lane.worker->socket())) {
        finish_first(lane, lane.worker->collect());
      }
    } else if (const auto passed = lane.worker ? lane.worker->limit_passed(limit) : std::nullopt) {
      finish_first(lane, lane.worker->stop_as_hung(*passed));
    }
  }
}

void Pool::run_in_order(const std::function<std::optional<Job>()>& next,
                        const std::function<bool(const Job&, Reply&)>& consume,
                        std::optional<Seconds> timeout, bool sends_ahead, LastMoment last_moment) {
  // Bounds the replies that pile up behind one slow job.
  constexpr std::size_t kLookAhead = 256;
  const bool is_simulated = plan_.real_world == nullptr;
  const TimeLimit limit = timeout ? TimeLimit{.seconds = *timeout} : time_limit_of(settings_);
  std::deque<Task> tasks;
  std::vector<Lane> lanes(is_simulated ? settings_.jobs : 1);
  const auto load = [](const Lane& lane) { return lane.tasks.size(); };
  Supply supply(lanes.size());
  Backlog backlog(next);
  while (true) {
    const std::size_t depth = sends_ahead && is_simulated ? supply.depth() : 1;
    while (tasks.size() < kLookAhead + (depth * lanes.size())) {
      Lane& lane = *std::ranges::min_element(lanes, {}, load);
      std::optional<Job> job = load(lane) < depth ? backlog.take() : std::nullopt;
      if (!job) break;
      assign(tasks.emplace_back(Task{.job = std::move(*job)}), lane);
    }
    if (tasks.empty()) return;
    throw_if_past(last_moment);
    supply.sleep_while_they_last(load(*std::ranges::min_element(lanes, {}, load)));
    await_any(lanes, limit);
    for (; !tasks.empty() && tasks.front().reply; tasks.pop_front()) {
      learn(*plan_.habits, tasks.front().reply->remarks);
      if (!suffices(tasks.front().given, plan_.habits->needs)) {
        // The jobs behind it were given no more.
        lanes = std::vector<Lane>(lanes.size());
        backlog.put_back(std::exchange(tasks, {}));
        break;
      }
      supply.count_reply();
      if (!consume(tasks.front().job, *tasks.front().reply)) return;
    }
  }
}

Reply Pool::run(const Job& job, std::optional<Seconds> timeout, LastMoment last_moment) {
  std::optional<Job> pending = job;
  Reply answer;
  run_in_order([&] { return std::exchange(pending, std::nullopt); },
               [&](const Job&, const Reply& reply) {
                 answer = reply;
                 return true;
               },
               timeout, false, last_moment);
  return answer;
}

}  // namespace rankcheck
