#pragma once

#include <optional>

#include "harness/runner/job.h"
#include "harness/record/serial.h"

// Jobs and replies on a socket.
namespace rankcheck {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, failure, discarded_because, inconclusive,
                                   unmeasured_because, judged, warnings, notes, tensors,
                                   communicated)

// These fail, with false or an empty result, when the other end has gone.
bool send_job(int socket, const Job& job);
bool send_reply(int socket, const Reply& reply);
std::optional<Job> receive_job(int socket);
std::optional<Reply> receive_reply(int socket);

}  // namespace rankcheck
