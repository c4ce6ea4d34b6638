#pragma once

#include "harness/case/values.h"
#include "harness/plan/plan.h"
#include "harness/record/run.h"

namespace rankcheck {

// Runs subjects and references. Arrays go in and come out, so the code above needs no tensors.

// The reference's start is only built, and the one step of its record holds its state.
enum class Part : std::uint8_t { subject, reference, start_of_reference };

struct RunRequest {
  Part part;
  const Plan& plan;
  const Case& test_case;
  const Batch& batch;
  const RunOptions& options;
};

// The case's inputs, the state that its reference starts with, and any draws that are shared.
Batch prepare_batch(const Plan& plan, const Case& test_case);

Run run_subject(const Plan& plan, const Case& test_case, const Batch& batch,
                const RunOptions& options = {});
Run run_reference(const Plan& plan, const Case& test_case, const Batch& batch,
                  const RunOptions& options = {});
// Code that makes float32 tensors of its own cannot always take float64 inputs as it stands, and a
// subject may need its model parallelized even on one rank. `options` become those that work.
Run run_reference_somehow(const Plan& plan, const Case& test_case, const Batch& batch,
                          RunOptions& options);

}  // namespace rankcheck
