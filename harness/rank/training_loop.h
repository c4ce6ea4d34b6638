#pragma once

#include <vector>
#include "harness/rank/feeder.h"
#include "harness/rank/implementation.h"
#include "harness/rank/own_steps.h"
#include "harness/rank/recorder.h"
#include "harness/rank/run_taps.h"

namespace rankcheck {

// Drives the steps of the thread's current rank. A reference goes through the same loop.
class TrainingLoop {
 public:
  // The taps see the ops of the forward and backward passes.
  TrainingLoop(const Role& role, RunTaps& taps, RankRecord& record);

  void run_steps();
  void copy_state_to(Batch& batch) const;

 private:
  StepRecord run_step(int step);
  void take_draws_to_replay(int step);
  void prepare_state(int step);
  NamedTensors call_subject(const NamedTensors& leaves, OwnStep* own_step);
  NamedTensors forward();
  [[nodiscard]] bool ends_after_forward() const;
  [[nodiscard]] bool has_called_backward(const OwnStep* own_step);
  void backward_from_terms(const NamedTensors& terms);
  void backward_from_output(const at::Tensor& output, int step, StepRecord& record);
  void backward(const std::vector<at::Tensor>& roots, std::vector<at::Tensor> gradients);
  void update_state(StepRecord& record, OwnStep* own_step);

  const Role& role_;
  RunTaps& taps_;
  RankRecord& record_;
  Recorder recorder_;
  RankContext& context_ = RankContext::current();
  Feeder feeder_;
  Implementation implementation_;
};

}  // namespace rankcheck
