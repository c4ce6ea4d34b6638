#pragma once

#include "harness/calls/rank_context.h"
#include "harness/record/run.h"
#include "rankcheck/subject.h"

namespace rankcheck {

// Copies what one step has produced into its record.

// Throws UsageError for a term that is no scalar.
void record_terms(const NamedTensors& terms, StepRecord& record);

// Of those that require one. A missing gradient is zeros.
void record_gradients(const NamedTensors& leaves, StepRecord& record);

void record_values(const NamedTensors& tensors, NamedArrays& arrays);

// What the subject has exposed and drawn, which the context then forgets.
void record_submissions(RankContext& context, StepRecord& record);

}  // namespace rankcheck
