#pragma once

#include <optional>

#include "harness/runner/job.h"

// Jobs and replies on a socket.
namespace rankcheck {

// These fail, with false or an empty result, when the other end has gone.
bool send_job(int socket, const Job& job);
bool send_reply(int socket, const Reply& reply);
std::optional<Job> receive_job(int socket);
std::optional<Reply> receive_reply(int socket);

}  // namespace rankcheck
