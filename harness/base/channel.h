#pragma once

#include <optional>
#include "harness/base/serial.h"

namespace rankcheck {

// Typed messages on a stream socket. These fail, with false or an empty result, when the other end
// has gone.

bool send_json(int socket, Json message);
std::optional<Json> receive_json(int socket);

template <typename Message>
bool send_message(int socket, const Message& message) {
  return send_json(socket, Json(message));
}

template <typename Message>
std::optional<Message> receive_message(int socket) {
  const std::optional<Json> json = receive_json(socket);
  return json ? std::optional(json->get<Message>()) : std::nullopt;
}

}  // namespace rankcheck
