#include "harness/runner/wire.h"

#include <sys/socket.h>
#include <unistd.h>

#include <span>
#include <vector>

#include "harness/case/json.h"

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(rankcheck::Json& json, const std::optional<Value>& value) {
    if (value) json = *value;
  }
  static void from_json(const rankcheck::Json& json, std::optional<Value>& value) {
    if (!json.is_null()) value = json.get<Value>();
  }
};

template <>
struct nlohmann::adl_serializer<rankcheck::Case> {
  static void to_json(rankcheck::Json& json, const rankcheck::Case& test_case) {
    json = rankcheck::case_to_json(test_case);
  }
  static void from_json(const rankcheck::Json& json, rankcheck::Case& test_case) {
    test_case = rankcheck::case_from_json(json);
  }
};

namespace rankcheck {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Array, shape, data)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Exhibit, rows, inputs, label, by_row, expected, got)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PairMap, row_input, column_input, row_shards, column_shards,
                                   expected, got)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, property, cause, tensor, message, detail, kind, step)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Diagnosis, cause, factor, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Question, properties, thorough, effort, run_only)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, failure, discarded_because, inconclusive, judged,
                                   warnings, notes, tensors, communicated)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, kind, test_case, question, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, outcome, misuse, reference_problem, harness_fault,
                                   diagnosis, generic_case, exhibit, pair_map)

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

bool send_json(int socket, const Json& json) {
  std::vector<std::uint8_t> message(sizeof(std::size_t));
  Json::to_cbor(json, message);
  const std::size_t size = message.size() - sizeof(size);
  std::memcpy(message.data(), &size, sizeof(size));
  return move_all(socket, std::as_writable_bytes(std::span(message)), ::send);
}

template <typename Message>
std::optional<Message> receive(int socket) {
  std::size_t size = 0;
  if (!move_all(socket, std::as_writable_bytes(std::span(&size, 1)), ::recv)) return std::nullopt;
  std::vector<std::uint8_t> body(size);
  if (!move_all(socket, std::as_writable_bytes(std::span(body)), ::recv)) return std::nullopt;
  return Json::from_cbor(body).get<Message>();
}

}  // namespace

bool send_message(int socket, const Job& job) {
  return send_json(socket, job);
}

bool send_message(int socket, const Reply& reply) {
  return send_json(socket, reply);
}

std::optional<Job> receive_job(int socket) {
  return receive<Job>(socket);
}

std::optional<Reply> receive_reply(int socket) {
  return receive<Reply>(socket);
}

}  // namespace rankcheck
