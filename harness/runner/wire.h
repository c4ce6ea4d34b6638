#pragma once

#include "harness/cluster/needs_message.h"
#include "harness/record/serial.h"
#include "harness/runner/job.h"

namespace rankcheck {

// How jobs and replies go on a socket.

RANKCHECK_MESSAGE(Outcome, failure, discarded_because, inconclusive, unmeasured_because, judged,
                  warnings, notes, tensors, communicated, call_warnings, wrong_tensors, unjudged,
                  has_large_model, is_costly)
RANKCHECK_MESSAGE(Exhibit, rows, inputs, label, by_row, expected, got, pieces)
RANKCHECK_MESSAGE(PairMap, row_input, column_input, row_shards, column_shards, expected, got)
RANKCHECK_MESSAGE(Diagnosis, cause, factor, figures, message)
RANKCHECK_MESSAGE(Question, properties, thorough, effort, run_only, known_wrong)
RANKCHECK_MESSAGE(Problem, whose, message)
RANKCHECK_MESSAGE(PlaceSearch, seed, cases, seconds, at_any_size)
RANKCHECK_MESSAGE(Located, places, path, repair, second_fault)
RANKCHECK_MESSAGE(Job, kind, test_case, question, cause, on_simulator, request, needs, like, search)
RANKCHECK_MESSAGE(Reply, outcome, problem, diagnosis, generic_case, exhibit, pair_map, script,
                  no_script_because, answer, retires, remarks, figures, located)

}  // namespace rankcheck
