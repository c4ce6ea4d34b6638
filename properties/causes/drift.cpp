#include "harness/oracle/cause.h"

namespace rankcheck {
namespace {

std::optional<Diagnosis> establish(Investigation& investigation) {
  const Failure& failure = investigation.anchor().failure;
  const auto* drift = failure.as<Drift>();
  if (drift == nullptr) return std::nullopt;
  return Diagnosis{
      .message = describe(failure) +
                 (drift->key.kind == Kind::buffer
                      ? "\nUsual reason: each rank updates it from its own rows or its own random "
                        "numbers, with no collective."
                      : "\nUsual reason: its gradient is not averaged over the ranks, or each rank "
                        "changes it by itself.")};
}

const bool kRegistered = register_cause({.name = "drift", .order = 15, .establish = establish});

}  // namespace
}  // namespace rankcheck
