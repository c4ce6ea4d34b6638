#pragma once

#include "harness/rank/run_taps.h"

namespace rankcheck {

// Copies what one step has produced into its record.
class Recorder {
 public:
  Recorder(const Role& role, const RunTaps& taps, RankRecord& rank)
      : role_(role), taps_(taps), rank_(rank) {}

  // Returns those that make up the loss. Throws UsageError if one of these is no scalar.
  NamedTensors record_terms(const NamedTensors& terms, StepRecord& record) const;

  // Of those that require one. A missing gradient is zeros.
  void record_gradients(const NamedTensors& leaves, StepRecord& record) const;

  void record_values(const NamedTensors& tensors, SharedArrays& arrays) const;

  // What the subject has exposed and drawn, which the context then forgets.
  void record_submissions(RankContext& context, StepRecord& record) const;

 private:
  const Role& role_;
  const RunTaps& taps_;
  RankRecord& rank_;
};

}  // namespace rankcheck
