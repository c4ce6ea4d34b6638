#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include "harness/base/serial.h"
#include "harness/oracle/cause.h"
#include "harness/oracle/outcome.h"
#include "harness/places/locate.h"
#include "harness/record/remarks.h"
#include "rankcheck/check.h"

namespace rankcheck {

// What a supervisor asks of a worker, which is the only place where user code runs.
struct Job {
  enum class Kind : std::uint8_t {
    evaluate,
    diagnose,  // Also find the cause of the case's failure.
    present,   // Also gather the numbers behind it, and the picture of `cause`.
    locate,    // Only look for the places of the case's failure, and for a repair.
    script,    // Only write the script of a case that is known not to run to its end.
    batch,     // Many cases, as `request` says. It is for the pool's own BatchServer.
  };

  Kind kind = Kind::evaluate;
  Case test_case;
  Question question;
  std::string cause;
  bool on_simulator = false;  // Even if the plan has real ranks.
  // A crash or a hang is then believed at once. Otherwise the job gets a second try, as it always
  // does after a kill from outside.
  bool may_die = false;
  Packed request;
  Needs needs;                   // The least. The pool adds what the subject has shown to need.
  std::optional<Likeness> like;  // On the simulator, in place of the plan's.
  PlaceSearch search;            // For `locate`.
};

// The code needs what this machine lacks, such as a GPU. That says nothing about whether it is
// right.
class CannotRunHere : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Why a job has no answer.
struct Problem {
  enum class Of : std::uint8_t { usage, reference, harness, machine };

  Of whose = Of::harness;
  std::string message;
};

// How a process ended during a job, whether in the subject or in the reference.
struct Death {
  Failure failure;
  std::int64_t peak_bytes = 0;  // 0 if it is not known.
};

struct Reply {
  Outcome outcome;
  std::optional<Problem> problem;  // Then there is no outcome.
  std::optional<Death> death;

  // From `diagnose`: the cause, and a generic case that shows it.
  std::optional<Diagnosis> diagnosis;
  std::optional<Case> generic_case;

  // From `present` and `script`.
  std::optional<Exhibit> exhibit;
  std::optional<PairMap> pair_map;
  std::string figures;  // See Diagnosis.
  std::string script;
  std::string no_script_because;

  Located located;  // From `locate`.
  // From `batch`. If the worker died, this is its heartbeat's note.
  Packed answer;
  bool retires = false;  // The worker is of no further use.
  Remarks remarks;
  Isolation isolation = Isolation::threads;  // What its runs had.
};

using BatchServer = std::function<Reply(const Packed& request)>;

Reply serve(const Plan& plan, const Job& job, const BatchServer& serve_batch);

// Throws the UsageError, ReferenceError, CannotRunHere or fault of the harness that a reply holds,
// if any.
void rethrow_problem(const Reply& reply);

// What a check asks of a case.
Question question_for(const Plan& plan, const Settings& settings, bool thorough);

// Whether a generated case also gets the properties that cost further runs.
inline bool is_thorough(int index) {
  return index % 4 == 0;
}

}  // namespace rankcheck
