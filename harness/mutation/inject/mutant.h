#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness/plan/plan.h"
#include "harness/record/run.h"
#include "harness/world/run.h"
#include "rankcheck/source_place.h"

// The face of harness/mutation/inject, which needs tensors.
namespace rankcheck {

class RankInstrument;

// One operator at one site. Like an edit to the source, it acts whenever the site is reached.
struct Mutant {
  std::string id;
  std::string operator_name;
  std::string location;
  SourcePlace place;
  std::string op;          // Empty for a mutant of the whole subject.
  std::uint64_t site = 0;  // Valid in this process and its forks.
};

// Runs the subject on the cases, and lists each operator at each site where it would have changed
// something. Ids follow the order in which sites are first reached.
std::vector<Mutant> survey_mutants(const Plan& plan, const std::vector<Case>& cases);

// A mutant, ready to be put into runs of its subject.
class Injection {
 public:
  explicit Injection(const Mutant& mutant);

  [[nodiscard]] RunOptions options() const { return {.instrument = instrument_.get()}; }
  // Whether it has taken effect since this was last asked.
  bool took_effect();
  // For one rank of a run in which `others` are to see the code as if its source had been edited.
  std::unique_ptr<RankInstrument> attach_around(std::unique_ptr<RankInstrument> others);

 private:
  Mutant mutant_;
  std::shared_ptr<bool> took_effect_ = std::make_shared<bool>(false);
  std::shared_ptr<Instrument> instrument_;
};

}  // namespace rankcheck
