#pragma once

#include <optional>
#include <string>

#include "harness/oracle/quantity.h"

namespace rankcheck {

// The reference on one case: its result in float64, and further runs that differ in one respect.
class Reference {
 public:
  // `subject` is the run whose random draws are replayed, if the signature has any. Of the
  // experiment's options, the reference follows `widen` and `reading`.
  Reference(const Plan& plan, const Case& test_case, const Batch& batch, const Run* subject,
            const RunOptions& experiment);

  [[nodiscard]] const Run& run() const { return run_; }
  [[nodiscard]] const Quantities& quantities() const { return quantities_; }
  // Why the case must be discarded, if it must.
  [[nodiscard]] const std::optional<std::string>& undefined_because() const { return undefined_; }

  [[nodiscard]] bool parallelizes() const { return parallelizes_; }
  [[nodiscard]] Run rerun(RunOptions options) const;
  // Empty for a run that failed.
  [[nodiscard]] Quantities quantities_of(const Run& other) const;
  // As a user would run it on one device: in the case's own dtype.
  const Run& in_case_dtype();

  // The name of a tensor that another run gives differently, if there is one. The first run had the
  // random state 0.
  [[nodiscard]] std::optional<std::string> find_nondeterminism(int random_state) const;

 private:
  const Plan& plan_;
  const Case& case_;
  const Batch& batch_;
  int reading_;
  Instrument* instrument_;  // Where the subject stands in for a reference, so does its mutant.
  bool widened_;
  bool parallelizes_ = false;
  Run run_;
  Quantities quantities_;
  std::optional<std::string> undefined_;
  std::optional<Run> in_case_dtype_;
};

}  // namespace rankcheck
