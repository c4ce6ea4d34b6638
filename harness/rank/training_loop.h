#pragma once

#include <memory>

#include "harness/taps/tap.h"
#include "harness/calls/rank_context.h"
#include "harness/world/run.h"
#include "rankcheck/subject.h"

namespace rankcheck {

// What all ranks of one run have in common.
struct Role {
  const Plan& plan;
  const Case& test_case;
  const Batch& batch;
  const RunOptions& options;
  bool is_reference = false;
};

// The training loop of one rank. A reference goes through the same loop, as a world with one rank
// for each subgroup.
class RankProgram {
 public:
  // Builds the implementation for the thread's current rank.
  RankProgram(const Role& role, RankRecord& record, OpSummary& ops);
  ~RankProgram();
  RankProgram(const RankProgram&) = delete;
  RankProgram& operator=(const RankProgram&) = delete;

  void run_steps();
  void copy_state_to(Batch& batch);

 private:
  [[nodiscard]] bool in_case_dtype() const;
  [[nodiscard]] at::ScalarType type_for(Dtype dtype) const;
  [[nodiscard]] Layout layout_for(Layout layout) const;
  // The ranks of the case whose rows this one holds are [first_shard, first_shard + shard_count).
  [[nodiscard]] int shard_count() const;
  [[nodiscard]] int first_shard() const { return context_.rank * shard_count(); }

  void describe_step(int step);
  void join_subgroup();
  void build_models();
  void seed(std::uint64_t value);
  [[nodiscard]] State state() const;
  void load_state();

  [[nodiscard]] Array own_part(const Input& input, int step) const;
  NamedTensors make_inputs(int step);
  NamedTensors forward();
  [[nodiscard]] bool has_called_backward() const;
  void backward_from_terms(const NamedTensors& terms, StepRecord& record);
  void backward_from_output(const NamedTensors& terms, int step, StepRecord& record);
  void record_inputs(const NamedTensors& leaves, int step, StepRecord& record) const;
  void record_and_update_state(int step, StepRecord& record);
  void descend(const std::string& name, const at::Tensor& parameter, Array gradient, int step);
  void run_backward(const std::vector<at::Tensor>& roots, std::vector<at::Tensor> gradients);

  const Role& role_;
  RankRecord& record_;
  RankContext& context_ = RankContext::current();
  // Declared before all that it hosts, so that it is destroyed last.
  std::shared_ptr<RankHost> host_;
  std::unique_ptr<Tap> tap_;
  std::unique_ptr<RankInstrument> instrument_;
  Rank rank_;
  std::shared_ptr<Instance> instance_;
};

}  // namespace rankcheck
