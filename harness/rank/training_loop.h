#pragma once

#include <vector>
#include "harness/rank/feeder.h"
#include "harness/rank/implementation.h"
#include "harness/taps/tap.h"

namespace rankcheck {

// Drives the steps of the thread's current rank. A reference goes through the same loop.
class TrainingLoop {
 public:
  // `tap`, which may be null, sees the ops of the forward and backward passes, as does the
  // context's instrument.
  TrainingLoop(const Role& role, Tap* tap, RankRecord& record);

  void run_steps();
  void copy_state_to(Batch& batch) const;

 private:
  StepRecord run_step(int step);
  void take_draws_to_replay(int step);
  NamedTensors forward();
  [[nodiscard]] bool has_called_backward();
  void backward_from_terms(const NamedTensors& terms);
  void backward_from_output(const at::Tensor& output, int step, StepRecord& record);
  void backward(const std::vector<at::Tensor>& roots, std::vector<at::Tensor> gradients);
  void update_state(StepRecord& record);

  const Role& role_;
  Tap* tap_;
  RankRecord& record_;
  RankContext& context_ = RankContext::current();
  Feeder feeder_;
  Implementation implementation_;
};

}  // namespace rankcheck
