#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "harness/case/edit.h"
#include "harness/plan/space.h"

// Changes that make a case generic: well conditioned, without symmetry, and with nothing rare.
namespace rankcheck {

enum class Trait : std::uint8_t {
  values,
  dtype,
  option,
  size,
  layout,
  steps,
  groups,
  nodes,
  empty,
  uneven,
  axis,
};

struct Neutraliser {
  Trait trait;
  std::string account;  // Completes "It holds ...".
  std::function<void(Case&, int failing_step)> apply;
};

// In the order in which they are tried. They refer to the space.
std::vector<Neutraliser> neutralisers(const Space& space);

inline constexpr int kGenericVariants = 6;

// The same kind of case with other sizes and values. It may lie outside the space.
Case generic_variant(const Space& space, const Case& test_case, int variant);
Case with_other_options(const Space& space, Case test_case, int variant);

}  // namespace rankcheck
