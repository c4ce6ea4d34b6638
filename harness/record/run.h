#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "harness/record/failure.h"
#include "rankcheck/array.h"
#include "rankcheck/case.h"

namespace rankcheck {

// What runs of a subject or a reference yield, as plain data.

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
  std::vector<CallWarning> warnings;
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
  int reading = 0;  // See Signature::readings.
};

}  // namespace rankcheck
