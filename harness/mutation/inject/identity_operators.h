#pragma once

#include <array>
#include <string_view>

#include "harness/calls/instrument.h"

namespace rankcheck {

// A wrong idea of its own rank or world, throughout the subject.
struct IdentityOperator {
  std::string_view name;
  Identity identity;
  bool last_rank_only;
};

inline constexpr std::array<IdentityOperator, 4> kIdentityOperators{{
    {"all_are_rank_0", Identity::rank_zero, false},
    {"last_is_rank_0", Identity::rank_zero, true},
    {"all_are_alone", Identity::alone, false},
    {"last_is_alone", Identity::alone, true},
}};

}  // namespace rankcheck
