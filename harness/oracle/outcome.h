#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/oracle/trial.h"
#include "harness/record/failure.h"

namespace rankcheck {

// What is asked of a case.
struct Question {
  std::set<std::string> properties;  // Those about the run are always judged.
  bool thorough = true;
  Effort effort = Effort::normal;
  bool run_only = false;  // Leave the reference out, and judge only the properties about the run.
  // The tensors and properties that accepted faults make wrong. The case is judged behind those.
  std::set<std::string> known_wrong;
};

struct Outcome {
  std::optional<Failure> failure;
  std::optional<std::string> discarded_because;
  bool inconclusive = false;
  std::optional<std::string> unmeasured_because;  // See Trial.
  std::vector<std::string> judged;                // Properties.
  std::set<std::string> warnings;
  std::set<std::string> notes;
  std::set<std::string> tensors;  // The names that `scales` and `skip` can match.
  bool communicated = false;
  std::vector<CallWarning> call_warnings;
  std::set<std::string> wrong_tensors;  // All that are wrong as the failure's is, in its step.
  std::map<std::string, std::string> unjudged;  // By property. See Judgement::obstacle.
  bool has_large_model = false;
  bool is_costly = false;
};

// The plan for a question that has `known_wrong`. It runs on the simulator.
Plan behind_known_faults(Plan plan, const std::set<std::string>& known_wrong);

// Judges this one trial. A verdict on its case may take others; see judge_case. Throws UsageError
// and ReferenceError.
Outcome evaluate(Trial& trial, const Question& question);

}  // namespace rankcheck
