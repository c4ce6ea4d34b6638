#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rankcheck/source_place.h"

namespace rankcheck {

enum class MutantStatus : std::uint8_t { killed, survived, equivalent };

struct MutantResult {
  std::string id;
  std::string operator_name;
  std::string location;  // In words.
  SourcePlace place;
  MutantStatus status = MutantStatus::survived;
  int cases = 0;          // All that it ran on.
  int cases_changed = 0;  // Those in which it took effect.

  // Of the case that killed it; for a survivor, of a case that would.
  std::vector<std::string> properties;
  std::vector<std::string> needs;
  std::string advice;  // For a survivor.
  // Whether two ranks, one fixed shape and rank 0's gradient at rtol 1e-3 would notice it.
  bool killed_by_fixed_test = false;
  // With --locate: where its own line is among the places that a search finds, from 1. 0 if it is
  // not among them, and empty if it was not searched for.
  std::optional<int> place_rank;
};

struct MutationResult {
  std::vector<MutantResult> mutants;
  int untried = 0;                   // For lack of time, or after an interrupt.
  bool fixed_test_holds = false;     // On the unmutated subject.
  std::vector<std::string> killers;  // The fewest case files that kill all that were killed.

  [[nodiscard]] int count(MutantStatus status) const;
  // The killed share of those that are not equivalent. Empty if there are none.
  [[nodiscard]] std::optional<double> score() const;
};

}  // namespace rankcheck
