#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "fuzz/features.h"
#include "harness/base/random.h"

namespace rankcheck {

// Keeps recent cases for each place in the subject's code, and favours the places that few cases
// have reached. A case that gets behind nested conditions also reaches all those before them, so
// the innermost stays the rarest, and draws the effort.
class RarePlaces {
 public:
  // A case that pick() has led to says nothing of how rare its places are.
  void add(const Case& test_case, const Features& features, bool was_picked);
  // A case to change next. Empty while every place is common.
  std::optional<Case> pick(Random& random);

 private:
  struct Place {
    std::int64_t hits = 0;
    std::int64_t unaided_hits = 0;
    std::int64_t picks = 0;  // So that one which only luck reaches does not take all the effort.
    std::vector<std::shared_ptr<const Case>> cases;
  };

  std::map<Feature, Place> places_;
  std::int64_t unaided_cases_ = 0;
};

}  // namespace rankcheck
