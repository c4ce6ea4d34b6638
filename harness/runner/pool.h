#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "harness/runner/deaths.h"
#include "harness/runner/worker.h"

namespace rankcheck {

// A job was dropped, since it had not ended by its last moment.
class OutOfTime : public std::exception {};

// The workers of one subject. Those that die are replaced, and a death is an answer only if it
// recurs. A job whose runs lacked something that the subject needs is run again with it. Every
// method may throw Interrupted.
class Pool {
 public:
  using LastMoment = std::optional<Heartbeat::Clock::time_point>;

  Pool(const Plan& plan, const Settings& settings, BatchServer serve_batch = {})
      : plan_(plan), settings_(settings), serve_batch_(std::move(serve_batch)) {}

  // Runs jobs side by side until `next` has none, or `consume` returns false. Replies are consumed
  // in the order of their jobs, so the result is the same for any number of workers. With
  // `sends_ahead`, which is for small jobs, a worker has its next ones before it needs them.
  void run_in_order(const std::function<std::optional<Job>()>& next,
                    const std::function<bool(const Job&, Reply&)>& consume,
                    std::optional<Seconds> timeout = {}, bool sends_ahead = false,
                    LastMoment last_moment = {});
  Reply run(const Job& job, std::optional<Seconds> timeout = {}, LastMoment last_moment = {});

  // Later jobs go to new workers, which see this process's memory as it is then.
  void dismiss_workers() { idle_.clear(); }

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] DeathLog& deaths() { return deaths_; }

  // Of the jobs that have been answered.
  [[nodiscard]] Seconds slowest_job() const { return slowest_job_; }

 private:
  struct Task;
  struct Lane;

  std::unique_ptr<Worker> take_worker(bool forks_ranks);
  void assign(Task& task, Lane& lane);
  void finish_first(Lane& lane, Reply reply);
  [[nodiscard]] bool deserves_second_try(const Task& task, const Death& death) const;
  void await_any(std::vector<Lane>& lanes, const TimeLimit& limit);

  const Plan& plan_;
  const Settings& settings_;
  BatchServer serve_batch_;
  std::vector<std::unique_ptr<Worker>> idle_;
  DeathLog deaths_;
  Seconds slowest_job_{0};
};

}  // namespace rankcheck
