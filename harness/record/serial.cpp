#include "harness/record/serial.h"

namespace rankcheck {

RANKCHECK_MESSAGE(BufferSummary, shape, dtype, strides)
RANKCHECK_MESSAGE(CallSummary, operation, buffer, reduction, peer, tag, members, origin)
RANKCHECK_MESSAGE(RankCalls::Entry, ordinal, call, stuck)
RANKCHECK_MESSAGE(RankCalls, finished, calls)
RANKCHECK_MESSAGE(QuantityKey, step, kind, name, group)
RANKCHECK_MESSAGE(Frame, place, function, code, is_users)
RANKCHECK_MESSAGE(Raised, rank, type, message, frames, traceback, loses_device)
RANKCHECK_MESSAGE(Refused, rank, backend, call, error)
RANKCHECK_MESSAGE(MayHang, rank, backend, call, reason)
RANKCHECK_MESSAGE(Crashed, rank, signal, status, output)
RANKCHECK_MESSAGE(LostRank, rank, output)
RANKCHECK_MESSAGE(Hung, rank, seconds, output)
RANKCHECK_MESSAGE(CallsDiffer, rank, other_rank, difference)
RANKCHECK_MESSAGE(BuffersDiffer, operation, sender, receiver, sent, received, in_strides_alone)
RANKCHECK_MESSAGE(ChangedBeforeWait, rank, call)
RANKCHECK_MESSAGE(Mismatch, key, how, shape, expected_shape, error, size, tolerance)
RANKCHECK_MESSAGE(WrongSlope, predicted, measured)
RANKCHECK_MESSAGE(Drift, key, rank, other_rank, difference)
RANKCHECK_MESSAGE(InputOverwritten, rank)
RANKCHECK_MESSAGE(RunsDiffer, tensor, in_completing)

void to_json(Json& json, const Failure& failure) {
  json = Json::array({Json(failure.evidence), failure.property, failure.tensor, failure.step,
                      Json(failure.trace)});
}

void from_json(const Json& json, Failure& failure) {
  json.at(0).get_to(failure.evidence);
  json.at(1).get_to(failure.property);
  json.at(2).get_to(failure.tensor);
  json.at(3).get_to(failure.step);
  json.at(4).get_to(failure.trace);
}

}  // namespace rankcheck
