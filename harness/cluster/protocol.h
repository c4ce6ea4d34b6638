#pragma once

#include "harness/record/serial.h"
#include "harness/calls/call.h"
#include "harness/world/rank_report.h"

// The messages between a worker and the ranks of a cluster. Each is an object whose "is" says what
// it is. Only one rank computes at a time; all others wait for a message.
//
//   to a rank     run      play this rank of a case; it ends with `done`
//                 answer   to its post, wait or poll; or with "stop", the order to give up
//                 ping     answered at once, which shows who is frozen before anyone waits for it
//                 open     create a group
//                 carry    move the data of these calls
//   from a rank   post, wait, poll, done; and `ack`, with any "error", for ping, open and carry
namespace rankcheck {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Batch::StepInputs, inputs, upstream)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Batch, steps, parameters, buffers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunOptions, forward_only, watch, widen, other_random_state,
                                   only_rank)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepRecord, terms, output, gradients, exposed, buffers,
                                   parameters, changed_inputs, draws)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankRecord, steps, synced_parameters, private_state)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpSummary, dtypes, has_kinks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReport, record, ops, failure, misuse, calls,
                                   waits_in_backward)

// All of a call but its numbers; and a call whose buffers have the same shapes, strides and dtypes.
Json outline_of(const Call& call);
Call call_like(const Json& outline);

}  // namespace rankcheck
