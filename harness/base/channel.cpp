#include "harness/base/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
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

// The parser of CBOR takes binary values a byte at a time. So those that are long travel behind the
// message, and leave their length in their place.
constexpr std::size_t kLongestInside = 4096;

template <typename Visit>
void for_each_binary(Json& json, const Visit& visit) {
  if (json.is_binary()) visit(json.get_binary());
  if (!json.is_structured()) return;
  for (Json& each : json) for_each_binary(each, visit);
}

}  // namespace

bool send_json(int socket, Json message) {
  std::vector<std::vector<std::uint8_t>> long_values;
  for_each_binary(message, [&](Json::binary_t& value) {
    if (value.size() <= kLongestInside) return;
    value.set_subtype(value.size());
    long_values.emplace_back().swap(value);
  });
  std::vector<std::uint8_t> bytes(sizeof(std::size_t));
  Json::to_cbor(message, bytes);
  const std::size_t size = bytes.size() - sizeof(size);
  std::memcpy(bytes.data(), &size, sizeof(size));
  const auto send = [&](std::vector<std::uint8_t>& part) {
    return move_all(socket, std::as_writable_bytes(std::span(part)), ::send);
  };
  return send(bytes) && std::ranges::all_of(long_values, send);
}

std::optional<Json> receive_json(int socket) {
  bool is_whole = true;
  const auto receive = [&](auto part) {
    is_whole = is_whole && move_all(socket, std::as_writable_bytes(part), ::recv);
    return is_whole;
  };
  std::size_t size = 0;
  if (!receive(std::span(&size, 1))) return std::nullopt;
  std::vector<std::uint8_t> body(size);
  if (!receive(std::span(body))) return std::nullopt;
  Json message = Json::from_cbor(body, /*strict=*/true, /*allow_exceptions=*/true,
                                 Json::cbor_tag_handler_t::store);
  for_each_binary(message, [&](Json::binary_t& value) {
    if (!value.has_subtype()) return;
    value.resize(value.subtype());
    value.clear_subtype();
    receive(std::span(value.data(), value.size()));
  });
  if (!is_whole) return std::nullopt;
  return message;
}

}  // namespace rankcheck
