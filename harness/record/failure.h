#pragma once

#include <string>
#include <vector>
#include "rankcheck/result.h"

namespace rankcheck {

// One property that does not hold on one case.
struct Failure {
  std::string property;
  std::string cause;  // Set where the run itself shows it. Otherwise experiments find it.
  std::string tensor;
  std::string message;
  std::string detail;
  std::string kind;  // Tells apart failures that share all of the above: an exception's type.
  int step = 0;
  std::vector<RankTrace> trace;

  [[nodiscard]] bool same_fault_as(const Failure& other) const {
    return property == other.property && cause == other.cause && tensor == other.tensor &&
           kind == other.kind;
  }
};

}  // namespace rankcheck
