#pragma once

#include <memory>
#include <optional>

#include "harness/calls/rank_context.h"
#include "harness/rank/role.h"
#include "harness/rank/shadowed_calls.h"
#include "harness/sites/stops.h"
#include "harness/taps/draws.h"
#include "rankcheck/subject.h"

namespace rankcheck {

// All that watches or changes the ops of the thread's current rank in one run, as its role asks.
class RunTaps {
 public:
  RunTaps(const Role& role, OpSummary& ops, RankRecord& record);
  ~RunTaps();
  RunTaps(const RunTaps&) = delete;
  RunTaps& operator=(const RunTaps&) = delete;

  // While one lives, the thread's ops are the subject's, and are tapped.
  class Scope {
   public:
    explicit Scope(const RunTaps& taps)
        : below_(taps.below_), above_(taps.above_, kInstrumentKey) {}

   private:
    TapScope below_;
    TapScope above_;
  };

  // These go round the steps, once the implementation is built.
  void begin_run();
  void begin_step(int step);
  void end_step(StepRecord& record);
  void end_run();

  // For a tensor that the harness gives the step. `values`, if given, are its exact ones.
  void introduce(const at::Tensor& tensor, const Array* values = nullptr);
  // For a parameter or a buffer. After the first step it keeps the unrounded values that it has.
  void introduce_state(const at::Tensor& tensor);
  [[nodiscard]] bool needs_introductions() const {
    return shadows_ || stops_ || context_.instrument != nullptr;
  }
  // For a step that may turn on the sign of a tiny number, where no op shows it.
  void note_kink() { ops_.has_kinks = true; }
  // What a tensor holds, without the rounding that a shadowed run leaves out.
  [[nodiscard]] Array values_of(const at::Tensor& tensor) const;

 private:
  void add(std::vector<Tap*>& taps, std::unique_ptr<Tap> tap);
  void begin_draws(DrawTap& draws, int step);

  const Role& role_;
  OpSummary& ops_;
  RankRecord& record_;
  RankContext& context_ = RankContext::current();
  std::vector<std::unique_ptr<Tap>> owned_;
  std::vector<Tap*> below_;  // Of autograd.
  std::vector<Tap*> above_;
  std::shared_ptr<Shadows> shadows_;
  std::optional<ShadowedCalls> shadowed_calls_;
  std::optional<DrawTap> draws_;
  std::optional<StopTap> stops_;
  std::uint64_t generator_position_ = 0;
};

}  // namespace rankcheck
