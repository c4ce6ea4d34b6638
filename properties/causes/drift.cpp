#include "harness/oracle/cause.h"
#include "properties/causes/evidence.h"
#include "properties/replicas.h"

namespace rankcheck {
namespace {

// Where the subject steps by itself, copies that drift apart also differ from the reference.
std::optional<Failure> drift_behind(const Witness& witness) {
  if (witness.failure.is<Drift>()) return witness.failure;
  if (!witness.trial->plan.owns_steps() ||
      (witness.failure.property != "state" && !is_never_averaged(witness))) {
    return std::nullopt;
  }
  Plan plan = witness.trial->plan;
  plan.handling.keeps_gradients = true;
  Trial unaided(plan, witness.test_case(), Effort::hasty, witness.trial->subject_options);
  if (unaided.discarded_because() || unaided.subject().failure) return std::nullopt;
  return judge_replicas(unaided).failure;
}

std::string restate_drift(const Witness& witness) {
  const std::optional<Failure> drift = drift_behind(witness);
  return drift ? describe(*drift) : "";
}

std::optional<Diagnosis> establish_drift(Investigation& investigation) {
  const Witness& anchor = investigation.anchor();
  const std::optional<Failure> failure = drift_behind(anchor);
  if (!failure) return std::nullopt;
  std::string message =
      "\nUsual reason: each rank updates it from its own rows or its own random numbers, with no "
      "collective.";
  if (is_never_averaged(anchor)) {
    message =
        fmt::format("\nThe ranks' optimizers see different values for {}: it is never averaged.",
                    wrong_tensor_of(anchor));
  } else if (failure->as<Drift>()->key.kind != Kind::buffer) {
    message = "\nUsual reason: the ranks do not all take the same step.";
  }
  return Diagnosis{.figures = describe(*failure), .message = message};
}

const bool kDriftRegistered = register_cause(
    {.name = "drift", .order = 15, .establish = establish_drift, .restate = restate_drift});

}  // namespace
}  // namespace rankcheck
