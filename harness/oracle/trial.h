#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/oracle/tolerance.h"
#include "harness/oracle/tolerance_policy.h"

namespace rankcheck {

// The reference cannot serve as one. The message completes "the reference ...".
class ReferenceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Comparison {
  const Quantity* expected;
  const Quantity* got;
  double error;
};

// A subject and its reference on one case. Each run is made when it is first needed.
// Any method may throw UsageError or ReferenceError.
class Trial {
 public:
  Trial(const Plan& plan, Case test_case, Effort effort = Effort::normal,
        const RunOptions& options = {});
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  const Plan& plan;
  const Case test_case;
  const RunOptions subject_options;  // An experiment's. Further runs of the subject keep them.
  const Batch batch;
  const Effort effort;
  std::set<std::string> warnings;
  std::vector<CallWarning> call_warnings;
  std::set<std::string> notes;
  // What the subject has and the reference lacks. It is filled by got().
  std::set<std::string> uncompared;

  const Run& subject();
  // Makes that run now, and watches it alone.
  void run_subject_under(Instrument* instrument);
  [[nodiscard]] std::uint32_t other_schedule() const { return test_case.schedule + 1; }
  // A further run of the subject.
  Run rerun(std::uint32_t schedule, int random_state);
  // Makes the one for other_schedule() now, while the reference takes no memory. Results that
  // agree with the first run's take none either.
  void rerun_early();
  Reference& reference();
  // What further runs of the subject, and of a reference that is not a family's, show of their ops.
  const OpSummary& watched();
  // Why nothing can be asked of the subject on this case, if that is so.
  std::optional<std::string> discarded_because();
  // The part of that which follows from the pieces of its parameters.
  std::optional<std::string> has_unclaimed_pieces();

  // The rest needs a case that is not discarded, and a subject that ran to its end.
  const Quantities& got();
  Quantities reduce(const Run& subject_run);
  const std::vector<Comparison>& comparisons();
  // The comparisons that rounding cannot explain.
  const std::vector<Comparison>& mismatches();
  // Wide enough for all that passes. After settle(), as wide as it gets.
  const Tolerance& tolerance();
  void settle();
  bool is_inconclusive() { return first_inconclusive_step().has_value(); }
  // The first in which rounding could hide a fault, if nothing mismatches.
  std::optional<int> first_inconclusive_step();
  // Why a gross difference cannot be judged, if the reference completes no noisy run.
  std::optional<std::string> unmeasured_because();
  [[nodiscard]] bool has_compared() const { return mismatches_.has_value(); }

 private:
  void pair_up();
  void reject_or_note(const Quantity& unmatched);
  void note_state_not_compared();
  void widen_tolerance(bool wants_whole);
  void restart_tolerance(Dtype dtype);
  // The coarsest dtype that the code may round to, if that is coarser than `dtype`.
  std::optional<Dtype> narrower_than(Dtype dtype);
  void finish_tolerance();
  [[nodiscard]] Standing standing() const;

  std::optional<Run> subject_;
  std::optional<Run> early_rerun_;
  std::optional<Reference> reference_;
  std::optional<OpSummary> watched_;
  std::optional<Quantities> got_;
  std::vector<Comparison> comparisons_;
  std::optional<Tolerance> tolerance_;
  std::optional<std::vector<Comparison>> mismatches_;
  bool settled_ = false;
};

// A trial that owns its plan.
std::shared_ptr<Trial> make_trial(Plan plan, Case test_case, Effort effort,
                                  const RunOptions& options);

}  // namespace rankcheck
