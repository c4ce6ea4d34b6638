#include "harness/base/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <span>
#include <vector>

namespace rankcheck {
namespace {

// Repeats `transfer`, which is send or recv, until all the bytes have moved.
template <typename Transfer>
bool move_all(int socket, std::span<std::byte> bytes, const Transfer& transfer) {
  while (!bytes.empty()) {
    const ssize_t moved =
        TEMP_FAILURE_RETRY(transfer(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (moved <= 0) return false;
    bytes = bytes.subspan(moved);
  }
  return true;
}

}  // namespace

bool send_json(int socket, const Json& message) {
  std::vector<std::uint8_t> bytes(sizeof(std::size_t));
  Json::to_cbor(message, bytes);
  const std::size_t size = bytes.size() - sizeof(size);
  std::memcpy(bytes.data(), &size, sizeof(size));
  return move_all(socket, std::as_writable_bytes(std::span(bytes)), ::send);
}

std::optional<Json> receive_json(int socket) {
  std::size_t size = 0;
  if (!move_all(socket, std::as_writable_bytes(std::span(&size, 1)), ::recv)) return std::nullopt;
  std::vector<std::uint8_t> body(size);
  if (!move_all(socket, std::as_writable_bytes(std::span(body)), ::recv)) return std::nullopt;
  return Json::from_cbor(body);
}

}  // namespace rankcheck
