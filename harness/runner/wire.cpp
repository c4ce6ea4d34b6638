#include "harness/runner/wire.h"

#include "harness/base/channel.h"
#include "harness/record/serial.h"

namespace rankcheck {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Exhibit, rows, inputs, label, by_row, expected, got)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PairMap, row_input, column_input, row_shards, column_shards,
                                   expected, got)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Diagnosis, cause, factor, message)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Question, properties, thorough, effort, run_only)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, kind, test_case, question, cause, on_simulator, request)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, outcome, misuse, reference_problem, harness_fault,
                                   diagnosis, generic_case, exhibit, pair_map, script, answer,
                                   retires)

bool send_job(int socket, const Job& job) {
  return send_message(socket, job);
}

std::optional<Job> receive_job(int socket) {
  const std::optional<Json> message = receive_message(socket);
  return message ? std::optional(message->get<Job>()) : std::nullopt;
}

bool send_reply(int socket, const Reply& reply) {
  return send_message(socket, reply);
}

std::optional<Reply> receive_reply(int socket) {
  const std::optional<Json> message = receive_message(socket);
  return message ? std::optional(message->get<Reply>()) : std::nullopt;
}

}  // namespace rankcheck
