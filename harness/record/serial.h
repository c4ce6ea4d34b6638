#pragma once

#include <algorithm>
#include <cstdint>
#include "harness/base/serial.h"
#include "harness/case/json.h"
#include "harness/case/likeness.h"
#include "harness/record/change.h"
#include "harness/record/failure.h"
#include "harness/record/remarks.h"
#include "harness/record/run.h"
#include "rankcheck/result.h"

namespace rankcheck {

// How the types that several kinds of message hold go into one.

inline void to_json(Json& json, const Case& test_case) {
  if (!test_case.steps.empty()) json = case_to_json(test_case);
}

inline void from_json(const Json& json, Case& test_case) {
  if (!json.is_null()) test_case = case_from_json(json);
}

inline void to_json(Json& json, const Array& array) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(array.data.data());
  json = Json::array(
      {array.shape, Json::binary({first, first + (array.data.size() * sizeof(double))})});
}

inline void from_json(const Json& json, Array& array) {
  const Json::binary_t& bytes = json.at(1).get_binary();
  json.at(0).get_to(array.shape);
  array.data.resize(bytes.size() / sizeof(double));
  std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(array.data.data()));
}

inline void to_json(Json& json, const SharedArray& array) {
  json = *array;
}

inline void from_json(const Json& json, SharedArray& array) {
  array = json.get<Array>();
}

RANKCHECK_MESSAGE(SourcePlace, file, line, column, end_line, end_column)
RANKCHECK_MESSAGE(CallOrigin, place, called_from, in_backward, by_training_loop)
RANKCHECK_MESSAGE(CallWarning, problem, operation, origin)
RANKCHECK_MESSAGE(Likeness, backend, why)
RANKCHECK_MESSAGE(Change, kind, site, op, axis, operand, factor, passes_later_stops)
RANKCHECK_MESSAGE(Place, file, line, what)
RANKCHECK_MESSAGE(Remarks, notes, late_imports, depends_on_backend, met_breakpoint, wants_stand_in,
                  wants_own_process, owns_steps, cannot_run)

RANKCHECK_MESSAGE(Noise, dtype, amplitude, seed, on_inputs)
RANKCHECK_MESSAGE(DrawShape, shape, outcomes, is_permutation)
RANKCHECK_MESSAGE(Stop, number, site, place, function, value, is_declared, is_sent,
                  feeds_collective, is_used_locally, leaves_torch)
// All but its pointers, which harness/cluster/protocol.h sends by their contents.
RANKCHECK_MESSAGE(RunOptions, forward_only, watch, widen, random_state, eager, only_rank,
                  traces_stops, held, variation, drops_eps, noise, in_case_dtype, reading,
                  parallelizes)
RANKCHECK_MESSAGE(StepRecord, terms, terms_of_loss, has_gradient, output, gradients, exposed,
                  buffers, parameters, changed_inputs, draws, draw_shapes, metrics, optimizer)
RANKCHECK_MESSAGE(RankRecord, steps, synced_parameters, private_state, local_buffers, left_out,
                  has_unshared_draws, stops, surrogates, notes, has_uneven_state,
                  has_backward_after_step)
RANKCHECK_MESSAGE(OpSummary, dtypes, has_kinks, draws, autocasts, uses_numpy, overflows_scaler,
                  epsilons)

// Out of line, since its many alternatives are slow to compile.
void to_json(Json& json, const Failure& failure);
void from_json(const Json& json, Failure& failure);

}  // namespace rankcheck
