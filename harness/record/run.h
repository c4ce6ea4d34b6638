#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "harness/case/values.h"
#include "harness/record/failure.h"
#include "rankcheck/array.h"
#include "rankcheck/case.h"

namespace rankcheck {

// What runs of a subject or a reference yield, as plain data.

// What one rank produced in one step.
struct StepRecord {
  // By name, with "" for a result that has none. For a tensor result: <output, upstream>.
  std::map<std::string, double> terms;
  std::set<std::string> terms_of_loss;  // The others are its parts, or metrics.
  bool has_gradient = false;            // Some term does.
  std::optional<SharedArray> output;
  SharedArrays gradients;  // Zeros where there was none.
  SharedArrays exposed;
  SharedArrays buffers;
  SharedArrays parameters;  // After the step.
  std::vector<std::string> changed_inputs;
  std::map<std::int64_t, std::vector<double>> draws;  // By row number; see replayable_draw.
  std::vector<DrawShape> draw_shapes;                 // Where draws are shared.
  SharedArrays metrics;                               // Replicated terms that are no scalars.
  SharedArrays optimizer;                             // The state of the subject's own.
};

// One read of a tensor that has gradient, through which none flows back.
struct Stop {
  int number = 0;  // Among the reads of its rank and step.
  std::uint64_t site = 0;
  SourcePlace place;
  std::string function;  // The innermost, unless that is the subject itself.
  Array value;
  bool is_declared = false;
  bool is_sent = false;           // Into a collective, as it is.
  bool feeds_collective = false;  // After any ops.
  bool is_used_locally = false;   // An op with gradient takes it, with no collective in between.
  bool leaves_torch = false;      // As a Python number or a NumPy array.
};

struct RankRecord {
  std::vector<StepRecord> steps;
  std::set<std::string> synced_parameters;
  // State that does not start as the reference's, and how it does start.
  SharedArrays private_state;
  std::set<std::string> local_buffers;  // See State.
  std::set<std::string> left_out;       // Terms that are no scalars.
  bool has_unshared_draws = false;
  std::vector<Stop> stops;           // Of the last step, if they are traced.
  std::set<std::string> surrogates;  // The autograd classes that were replaced.
  std::set<std::string> notes;
  bool has_uneven_state = false;         // The model's own code has split a parameter unequally.
  bool has_backward_after_step = false;  // Within one call.
};

// What the taps saw of a run's ops.
struct OpSummary {
  std::set<Dtype> dtypes;
  bool has_kinks = false;  // Some op chooses between branches, as a hinge or a maximum does.
  // PyTorch's default generator is always watched. The others, and the rest here, need `watch`.
  bool draws = false;
  std::set<Dtype> autocasts;
  bool uses_numpy = false;
  bool overflows_scaler = false;  // A GradScaler has found infinity, and would skip the step.
  std::set<double> epsilons;      // See eps_in.

  void add(const OpSummary& more) {
    dtypes.insert(more.dtypes.begin(), more.dtypes.end());
    autocasts.insert(more.autocasts.begin(), more.autocasts.end());
    epsilons.insert(more.epsilons.begin(), more.epsilons.end());
    has_kinks |= more.has_kinks;
    draws |= more.draws;
    uses_numpy |= more.uses_numpy;
    overflows_scaler |= more.overflows_scaler;
  }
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
  bool on_inputs = false;  // Too. That breaks the ties among them.
};

class Instrument;

struct RunOptions {
  bool forward_only = false;  // In the last step.
  bool watch = false;         // Fill Run::ops.
  bool widen = false;         // Every op computes in float64.
  int random_state = 0;
  bool eager = false;                // Collectives complete when they are called.
  std::optional<int> only_rank;      // The others call backward with an upstream gradient of 0.
  Instrument* instrument = nullptr;  // Real ranks run without it.

  bool traces_stops = false;
  // For each rank, by Stop::number: what the last step's stops are to give, whatever they read.
  std::vector<std::map<int, Array>> held;
  // For a shadowed run: each rounded constant is moved, in another way for each number above 0, and
  // each eps is taken away.
  int variation = 0;
  bool drops_eps = false;

  // For references.
  std::optional<Noise> noise;
  bool in_case_dtype = false;  // Not in float64.
  const Run* draws_of = nullptr;
  int reading = 0;            // See Signature::readings.
  bool parallelizes = false;  // Its models, on a mesh of ones.
};

}  // namespace rankcheck
