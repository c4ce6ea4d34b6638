#pragma once

#include <cstdint>
#include "rankcheck/case.h"

namespace rankcheck {

// How much of a case's tolerance is worked out. A tolerance only grows as more is measured, so an
// error that is within it at any point is within the whole, and most cases end at once. Only a
// failure needs all of the noisy runs. See docs/tolerance.md.

enum class Effort : std::uint8_t {
  hasty,   // A gross error fails after one noisy run. For experiments, never for a verdict.
  normal,  // Noisy runs stop as soon as everything passes.
  full,    // All noisy runs are made.
  // For a trial that is yet to see its model: hasty if that is large, and otherwise normal.
  by_model,
};

// The worst error, as against the tolerance so far.
enum class Standing : std::uint8_t { within, beyond, gross };

struct ToleranceProgress {
  Effort effort = Effort::normal;
  bool wants_whole = false;  // The tolerance itself is wanted, and not just a verdict.
  Standing standing = Standing::within;
  Dtype dtype = Dtype::float64;  // Whose rounding is being measured.
  int noisy_runs = 0;            // That were asked for in this pass, at this dtype.
  bool has_more_runs = true;
  bool looked_for_narrowing = false;
  bool may_use_autocast = false;
};

enum class ToleranceStep : std::uint8_t {
  stop,
  make_noisy_run,
  // If it computes in float32 in a float64 case, or under an autocast of its own, start again at
  // that dtype.
  look_for_narrowing,
  // Admit the reference's own error in the case's dtype, and stop. After `finish` the tolerance
  // counts as whole.
  finish,
  finish_early,
};

ToleranceStep next_step(const ToleranceProgress& progress);

// How many times the tolerance after one noisy run an error must be, to count as gross.
double gross_multiple(Dtype dtype);

}  // namespace rankcheck
