#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "harness/oracle/trial.h"
#include "harness/record/failure.h"

namespace rankcheck {

struct Judgement {
  bool applies = true;  // False where the case gives the property nothing to judge.
  std::optional<Failure> failure;
  // Set if it had something to judge, and could not. It completes "... could not be judged, since".
  std::optional<std::string> obstacle;
};

struct Property {
  std::string name;
  int order = 0;  // Of two failures in one step, the earlier property's is reported.

  // `thorough` allows further runs. It is set on a sample of the cases, and on all that matter.
  std::function<Judgement(Trial& trial, bool thorough)> judge;
  bool needs_reference = false;
};

// Returns true, so that it can initialise a static.
bool register_property(Property property);
// In their order.
const std::vector<Property>& registered_properties();
std::vector<std::string> property_names();

// Judges the comparisons of the given kinds.
Judgement judge_comparisons(Trial& trial, std::initializer_list<Kind> kinds);

}  // namespace rankcheck
