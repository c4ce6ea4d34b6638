#pragma once

#include "harness/rank/implementation.h"
#include "harness/rank/run_taps.h"

namespace rankcheck {

// Follows one call of a subject that calls backward itself, and so may also take its own step. See
// docs/steps.md.
class OwnStep final : public OptimizerWatch {
 public:
  // For a subject that is known to take steps, this sets its state to the reference's.
  OwnStep(const Role& role, const Implementation& implementation, RunTaps& taps, RankRecord& rank);
  ~OwnStep() override;
  OwnStep(const OwnStep&) = delete;
  OwnStep& operator=(const OwnStep&) = delete;

  // Just before the call.
  void begin();
  void before_step(const std::vector<at::Tensor>& parameters, bool may_replace) override;
  void step_has_communicated() override;
  // After it. A subject that turns out to take steps is remarked on, and so is run again.
  void end();

  [[nodiscard]] bool has_stepped() const override { return has_optimizer_ || has_changed_; }
  // For one that is known to: the gradients that are to be compared.
  SharedArrays take_gradients();

 private:
  void load_start() const;
  void watch_autograd();
  SharedArrays take_raw_gradients();
  void replace_gradient(const std::string& name, const at::Tensor& gradient);
  [[nodiscard]] Array gradient_of(const at::Tensor& parameter) const;

  const Role& role_;
  const Implementation& implementation_;
  RunTaps& taps_;
  RankRecord& rank_;
  RankContext& context_ = RankContext::current();
  NamedTensors parameters_;
  SharedArrays before_;
  SharedArrays seen_;
  SharedArrays seen_unless_it_communicates_;
  NamedArrays from_autograd_;
  std::set<std::string> reached_by_backward_;
  std::vector<std::pair<at::Tensor, unsigned>> hooks_;
  bool has_optimizer_ = false;
  bool has_changed_ = false;
};

}  // namespace rankcheck
