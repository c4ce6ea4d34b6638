#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/oracle/investigation.h"
#include "harness/report/words/failures.h"

namespace rankcheck {

struct Diagnosis {
  std::string cause;
  std::string factor;
  // What goes before `message`, if anything does. It has the figures of one case.
  std::string figures;
  std::string message;
};

struct Cause {
  std::string name;
  int order = 0;  // Where several fit, the first is reported.
  // Runs the cause's experiment. Empty if the evidence is not there.
  std::function<std::optional<Diagnosis>(Investigation&)> establish;
  // Draws the cause on the smallest case, for one that has a picture.
  std::function<std::optional<PairMap>(const Plan&, const Case&)> draw;
  // Diagnosis::figures for another case, or nothing. By default the failure in words.
  std::function<std::string(const Witness&)> restate;
};

// Returns true, so that it can initialise a static.
bool register_cause(Cause cause);

// The first cause whose evidence is there.
Diagnosis diagnose(Investigation& investigation);

std::string restate_cause(const std::string& name, const Witness& witness);
std::optional<PairMap> draw_cause(const std::string& name, const Plan& plan, const Case& test_case);

}  // namespace rankcheck
