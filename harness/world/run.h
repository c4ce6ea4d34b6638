#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/plan/plan.h"
#include "harness/case/values.h"
#include "harness/record/failure.h"

// Runs subjects and references. Arrays go in and come out, so the code above needs no tensors.
namespace rankcheck {

inline constexpr double kLearningRate = 1.0 / 64;
inline const std::string kLoss = "loss";
inline const std::string kOutput = "output";

// What one rank produced in one step.
struct StepRecord {
  // By name, with "" for a result that has none. For a tensor result: <output, upstream>.
  std::map<std::string, double> terms;
  std::optional<Array> output;
  NamedArrays gradients;  // Zeros where there was none.
  NamedArrays exposed;
  NamedArrays buffers;
  NamedArrays parameters;  // After the SGD step.
  std::vector<std::string> changed_inputs;
  std::map<std::int64_t, std::vector<double>> draws;  // By row number; see replayable_draw.
};

struct RankRecord {
  std::vector<StepRecord> steps;
  std::set<std::string> synced_parameters;
  // State that the reference lacks, or that is particular to a rank. It is not compared.
  std::set<std::string> private_state;
};

// What the taps saw of a run's ops.
struct OpSummary {
  std::set<Dtype> dtypes;
  bool has_kinks = false;  // Some op chooses between branches, as a hinge or a maximum does.
};

struct Run {
  std::vector<RankRecord> ranks;  // For a reference, one for each subgroup.
  std::optional<Failure> failure;
  std::optional<std::string> misuse;  // The code broke its contract, such as by returning None.
  std::set<std::string> warnings;
  int calls = 0;              // To the backend, not counting the harness's own.
  int waits_in_backward = 0;  // Not counting DDP's.
  OpSummary ops;
};

struct Noise {
  Dtype dtype = Dtype::float64;
  double amplitude = 1;
  std::uint64_t seed = 0;
};

class Instrument;

struct RunOptions {
  bool forward_only = false;
  bool watch = false;  // Fill Run::ops.
  bool widen = false;  // Every op computes in float64.
  bool other_random_state = false;
  bool eager = false;                // Collectives complete when they are called.
  std::optional<int> only_rank;      // The others call backward with an upstream gradient of 0.
  Instrument* instrument = nullptr;  // Real ranks run without it.

  // For references.
  std::optional<Noise> noise;
  bool in_case_dtype = false;  // Not in float64.
  const Run* draws_of = nullptr;
};

// The case's inputs, and the state that its reference starts with.
Batch prepare_batch(const Plan& plan, const Case& test_case);

Run run_subject(const Plan& plan, const Case& test_case, const Batch& batch,
                const RunOptions& options = {});
Run run_reference(const Plan& plan, const Case& test_case, const Batch& batch,
                  const RunOptions& options = {});

}  // namespace rankcheck
