#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <functional>
#include "harness/case/json.h"
#include "harness/oracle/cause.h"
#include "harness/oracle/outcome.h"

// What a supervisor asks of a worker, which is the only place where user code runs.
namespace rankcheck {

struct Job {
  enum class Kind : std::uint8_t {
    evaluate,
    diagnose,  // Also find the cause of the case's failure.
    present,   // Also gather the numbers behind it, and the picture of `cause`.
    script,    // Only write the script of a case that is known not to run to its end.
    batch,     // Many cases, as `request` says. It is for the pool's own BatchServer.
  };

  Kind kind = Kind::evaluate;
  Case test_case;
  Question question;
  std::string cause;
  bool on_simulator = false;  // Even if the plan has real ranks.
  Json request;
};

struct Reply {
  Outcome outcome;
  // At most one of these is set, and then nothing else is.
  std::string misuse;
  std::string reference_problem;
  std::string harness_fault;

  // From `diagnose`: the cause, and a generic case that shows it.
  std::optional<Diagnosis> diagnosis;
  std::optional<Case> generic_case;
  // From `present`.
  std::optional<Exhibit> exhibit;
  std::optional<PairMap> pair_map;
  std::string script;
  // From `batch`. If the worker died, this is its Heartbeat's note, and the outcome has the failure.
  Json answer;
  bool retires = false;  // The worker is of no further use.
};

using BatchServer = std::function<Reply(const Json& request)>;

Reply serve(const Plan& plan, const Job& job, const BatchServer& serve_batch);

// Throws the UsageError, ReferenceError or fault of the harness that a reply holds, if any.
void rethrow_problem(const Reply& reply);

// What a check asks of a case.
Question question_for(const Plan& plan, const Settings& settings, bool thorough);

// Whether a generated case also gets the properties that cost further runs.
inline bool is_thorough(int index) {
  return index % 4 == 0;
}

}  // namespace rankcheck
