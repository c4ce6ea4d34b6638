#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/mutation/inject/mutant.h"
#include "harness/oracle/outcome.h"

// Naming the guilty line. See docs/places.md.
namespace rankcheck {

struct PlaceSearch {
  std::uint64_t seed = 0;    // Of the fresh cases.
  int cases = 200;           // The most that a repair is checked on.
  double seconds = 4;        // After these, no new experiment is begun.
  bool at_any_size = false;  // The fresh cases need not be in the ranges, which are large.
};

struct Located {
  std::vector<Place> places;
  std::vector<Place> path;
  std::string repair;
  std::string second_fault;  // In words: one that shows once the first is mended.
};

// The plan must run on the simulator. Nothing is found for a case that holds. With a mutant, the
// code that is searched has that in it, and the search is not told where.
Located locate(const Plan& plan, const Case& failing, const Question& question,
               const PlaceSearch& search, const std::optional<Mutant>& mutant = {});

// Whether experiments can say more than the failure shows by itself.
bool is_worth_locating(const Failure& failure);

}  // namespace rankcheck
