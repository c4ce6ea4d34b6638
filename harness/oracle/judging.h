#pragma once

#include <memory>

#include "harness/oracle/outcome.h"

namespace rankcheck {

using TrialPtr = std::shared_ptr<Trial>;

struct Judged {
  Outcome outcome;
  // The trial that shows the failure, if there is one. It may be the one that was given.
  std::shared_ptr<Trial> trial;

  [[nodiscard]] bool fails_in_numbers() const {
    return outcome.failure && !is_about_the_run(*outcome.failure);
  }
  [[nodiscard]] bool holds() const { return !outcome.failure && !outcome.discarded_because; }
  // Takes in what a further trial of the case has shown. The first failure stands.
  void add(Judged more);
};

// The verdict on a trial's case. What that trial cannot judge is judged by others: code that draws
// random numbers, stops its gradient, narrows its dtype, or has state that the reference lacks.
// Throws UsageError and ReferenceError.
Judged judge_case(Trial& trial, const Question& question);

// The same, for a trial whose draws have been dealt with.
Judged judge_repeatable(std::shared_ptr<Trial> trial, const Question& question);

// For variant_of: the subject on the same ranks takes the reference's place.
void drop_reference(Plan& plan);

// The same case and options under a changed plan.
std::shared_ptr<Trial> variant_of(const Trial& trial, const std::function<void(Plan&)>& change);

}  // namespace rankcheck
