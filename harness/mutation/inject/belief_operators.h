#pragma once

#include <array>
#include <string_view>

#include "harness/taps/instrument.h"

namespace rankcheck {

// A wrong belief, throughout the subject.
struct BeliefOperator {
  std::string_view name;
  Belief belief;
  bool last_rank_only;
};

inline constexpr std::array<BeliefOperator, 4> kBeliefOperators{{
    {"all_are_rank_0", Belief::rank_zero, false},
    {"last_is_rank_0", Belief::rank_zero, true},
    {"all_are_alone", Belief::alone, false},
    {"last_is_alone", Belief::alone, true},
}};

}  // namespace rankcheck
