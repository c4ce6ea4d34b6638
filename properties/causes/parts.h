#pragma once

#include "harness/oracle/trial.h"

// What the reference gives on a part of a trial's own numbers. Both are empty if it cannot say.
namespace rankcheck {

// On the pieces that one rank holds.
std::optional<RankRecord> reference_on_pieces(Trial& trial, int rank);

// On some rows of the first step, for a subject that returns a loss.
std::optional<StepRecord> reference_on_rows(Trial& trial, const Stretch& rows);

// An input's part in those rows. Empty for one that has no rows.
std::optional<Array> rows_of_input(Trial& trial, const Input& input, const Stretch& rows);

}  // namespace rankcheck
