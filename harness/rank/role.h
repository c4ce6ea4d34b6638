#pragma once

#include "harness/contract/contract.h"
#include "harness/record/run.h"

namespace rankcheck {

// How one side runs a case. All that sets a reference apart from a subject is decided here.
struct Role {
  const Plan& plan;
  const Case& test_case;
  const Batch& batch;
  const RunOptions& options;
  const Factory& factory;
  Contract contract;

  bool on_gpu = false;
  bool in_float64 = false;      // Whatever the case's dtypes, and without its autocast.
  bool is_shadowed = false;     // See Handling.
  bool has_strides = true;      // Tensors have the case's layouts.
  bool joins_subgroups = true;  // Otherwise one rank stands for each subgroup.
  bool replays_draws = false;
  // Built from the same seed as its own reference, a subject's buffer differs only where it is
  // meant to, as a label offset or a world size does. So it is then not overwritten.
  bool loads_buffers = true;
  bool may_leave_backward = false;  // To the loop, although the subject is a whole step.
  bool watches_inputs = true;       // For writes to them.
  // Its one output stands for that of every rank, and a wrong shape is misuse and no finding.
  bool defines_output = false;
  bool has_bare_models = false;  // See Rank.
};

Role subject_role(const Plan& plan, const Case& test_case, const Batch& batch,
                  const RunOptions& options);
Role reference_role(const Plan& plan, const Case& test_case, const Batch& batch,
                    const RunOptions& options);

}  // namespace rankcheck
