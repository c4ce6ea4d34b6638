#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/oracle/cause.h"
#include "harness/oracle/outcome.h"

// What a supervisor asks of a worker, which is the only place where user code runs.
namespace rankcheck {

struct Job {
  enum class Kind : std::uint8_t {
    evaluate,
    diagnose,  // Also find the cause of the case's failure.
    present,   // Also gather the numbers behind it, and the picture of `cause`.
  };

  Kind kind = Kind::evaluate;
  Case test_case;
  Question question;
  std::string cause;
  bool on_simulator = false;  // Even if the plan has real ranks.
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
};

Reply serve(const Plan& plan, const Job& job);

}  // namespace rankcheck
