#pragma once

#include <optional>

#include "harness/case/json.h"

// Messages on a stream socket. Both ends are one build, so their form is private.
namespace rankcheck {

// These fail, with false or an empty result, when the other end has gone.
bool send_message(int socket, const Json& message);
std::optional<Json> receive_message(int socket);

}  // namespace rankcheck
