#pragma once

#include <string>
#include <vector>
#include "harness/calls/rank_context.h"
#include "harness/rank/role.h"
#include "harness/rank/run_taps.h"
#include "rankcheck/subject.h"

namespace rankcheck {

// Gives the thread's current rank its share of a case, as tensors.
class Feeder {
 public:
  explicit Feeder(const Role& role);

  [[nodiscard]] Rank& rank() { return rank_; }

  // Sets the rank's rows and inputs. Returns the tensors that their gradients accumulate in.
  NamedTensors feed(int step, RunTaps& taps);

  // The inputs whose values are no longer those that were fed.
  [[nodiscard]] std::vector<std::string> changed_inputs(int step) const;

  struct Upstream {
    at::Tensor root;  // The output, or a view of it for each rank that it stands for.
    Array gradient;
    Layout layout = Layout::contiguous;
  };
  // For a subject that returns a tensor. Throws UsageError.
  [[nodiscard]] Upstream upstream_of(const at::Tensor& output, const Array& values, int step) const;

 private:
  [[nodiscard]] at::ScalarType type_for(Dtype dtype) const;
  [[nodiscard]] Layout layout_for(Layout layout) const;
  [[nodiscard]] Axes split_axes(const Input& input, int step) const;
  void describe_step(int step);
  void join_subgroup();

  const Role& role_;
  RankContext& context_ = RankContext::current();
  Rank rank_;
};

}  // namespace rankcheck
