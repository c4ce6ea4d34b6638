#pragma once

#include "harness/runner/pool.h"
#include "harness/runner/progress.h"

namespace rankcheck {

// Turns a failing case into a finding. `finding` is valid after each step, so that an interrupt
// loses only the work in hand.
class Explainer {
 public:
  Explainer(const Plan& plan, Pool& pool, const Job& failing, const Failure& failure,
            Finding& finding);

  // Shrinking then keeps to the failure's origin, where it may otherwise pass from one exception to
  // another of the same type.
  void keep_origin() { keeps_origin_ = true; }

  // Has explain() look for the guilty line and a repair, if the settings ask for that. A run with
  // a time limit has `elapsed` of it behind it.
  void find_places(const Settings& settings, Seconds elapsed);

  // A few seconds after this time, the finding is left as far as it has got.
  void finish_within(Seconds left);

  // For a failure that was first seen at a real size. Its cases then need not be in the ranges.
  void leave_the_ranges();

  void explain(bool shrink, const Progress& progress);
  void leave_unexplained();

  // On the smallest case so far.
  [[nodiscard]] const Failure& failure() const { return failure_; }
  // One that shows the fault with nothing special about it, if the diagnosis has found any.
  [[nodiscard]] const std::optional<Case>& generic_case() const { return generic_case_; }

 private:
  void explain_in_full(bool shrink, const Progress& progress);
  // A failure on real ranks is explained and shrunk on the simulator, if that shows it too.
  void try_simulator();
  // Before shrinking: on a tiny symmetric case, one cause can look exactly like another.
  void find_cause();
  void shrink_case();
  // False, with the ranks kept further apart, if the smallest case holds in new processes.
  bool confirm_in_new_processes();
  // Keeps a case that was shrunk on the simulator only if it fails on the real ranks too.
  void confirm_on_real_ranks();
  // Adds the numbers and pictures of the smallest case.
  void present();

  void withdraw_script_that_would_pass();
  void add_places(const Progress& progress);
  [[nodiscard]] std::optional<Seconds> timeout_for_small_cases() const;
  [[nodiscard]] bool is_overdue() const;
  void sign();
  Reply run(Job job, std::optional<Seconds> timeout = {});
  void adopt(const Case& test_case, const Failure& failure);
  void start_from_generic_case();
  Case shrunk(Effort effort);
  [[nodiscard]] bool fails_alike(const Reply& reply) const;

  const Plan& plan_;
  Pool& pool_;
  Space space_;  // In which it shrinks.
  Question question_;
  Failure failure_;
  std::optional<Case> generic_case_;
  std::optional<PlaceSearch> place_search_;
  std::set<std::string> properties_of_check_;
  std::optional<Heartbeat::Clock::time_point> time_limit_;
  std::optional<Heartbeat::Clock::time_point> deadline_;
  std::optional<Heartbeat::Clock::time_point> last_moment_;
  int slow_tries_ = 0;
  bool has_left_ranges_ = false;
  bool was_cut_short_ = false;
  bool on_simulator_ = false;
  bool can_repeat_ = true;
  bool keeps_origin_ = false;
  std::string backend_account_;
  std::size_t length_of_figures_ = 0;  // With which the finding's message begins.
  Finding& finding_;
};

}  // namespace rankcheck
