#pragma once

#include "harness/oracle/judging.h"

// Judging code that draws random numbers. See docs/randomness.md.
namespace rankcheck {

// From PyTorch's default generator, which costs nothing to watch.
bool is_seen_to_draw(Trial& trial);

// Whether draws from any other generator may be behind what was judged. Throws ReferenceError for a
// reference that does not repeat for another reason.
bool has_hidden_draws(Trial& trial, const Judged& judged, const Question& question);

Judged judge_with_draws(const std::shared_ptr<Trial>& as_written, const Question& question);

}  // namespace rankcheck
