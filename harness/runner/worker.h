#pragma once

#include <sys/types.h>

#include <string>

#include "harness/base/heartbeat.h"
#include "harness/base/process.h"
#include "harness/runner/job.h"
#include "harness/runner/time_limit.h"

namespace rankcheck {

// A forked process that serves one subject's jobs, one at a time. It and all that it has started
// end with this object, and it ends with its parent.
class Worker {
 public:
  // With `forks_ranks`, it runs nothing of the subject itself, and so stays fit to fork ranks from.
  Worker(const Plan& plan, bool forks_ranks, bool show_output, const BatchServer& serve_batch);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Jobs are answered in order.
  void send(const Job& job) const;
  void start_clock() const { heartbeat_->start_run(false, 0); }
  // Readable when the job is done or the worker has died.
  [[nodiscard]] int socket() const { return socket_; }
  // For the current run of the subject or the reference; a job may hold many.
  [[nodiscard]] std::optional<Seconds> limit_passed(const TimeLimit& limit) const {
    return rankcheck::limit_passed(limit, *heartbeat_);
  }

  // After either of these, the worker is of use only if it is still alive. Its death is a reply
  // too.
  Reply collect();
  Reply stop_as_hung(Seconds limit);
  [[nodiscard]] bool is_alive() const { return pid_ > 0; }
  [[nodiscard]] bool forks_ranks() const { return forks_ranks_; }

 private:
  void serve_jobs(int socket, const BatchServer& serve_batch);
  [[nodiscard]] Reply serve_and_remark(const Job& job, const BatchServer& serve_batch) const;
  [[nodiscard]] Reply reply_for_death(Evidence evidence, const Exit& exit) const;

  const Plan& plan_;
  bool forks_ranks_;
  std::shared_ptr<Heartbeat> heartbeat_ = make_process_shared<Heartbeat>();
  CapturedOutput output_;  // Of the current job.
  int socket_ = -1;
  pid_t pid_ = 0;
};

}  // namespace rankcheck
