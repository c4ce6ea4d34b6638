#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "properties/slope.h"

namespace rankcheck {

// Where gradient stops in one step of the run that slopes are measured on. See docs/tolerance.md.
class Stops {
 public:
  using Sites = std::set<std::uint64_t>;

  Stops(Trial& trial, int step);

  // What ended the run that looked for them, so that some may be unknown.
  [[nodiscard]] const std::optional<Failure>& breakage() const { return breakage_; }

  // The sets of intended stops that may be behind the gradient, the likeliest first. A stop can
  // also be a part of a trick that leaves the gradient exact, and must then not be held.
  [[nodiscard]] std::vector<Sites> candidates() const;
  [[nodiscard]] HeldStops held(const Sites& sites) const;
  // Of the first candidate, if there is one.
  [[nodiscard]] HeldStops likeliest() const;
  // With all of these held, only a cut can make the slope another than autograd's.
  [[nodiscard]] Sites intended() const;
  [[nodiscard]] bool has_cuts() const;
  [[nodiscard]] std::set<std::string> notes_on(const Sites& sites) const;

  // Names those that feed a collective, and what would declare them. It may be empty.
  [[nodiscard]] std::string describe_cuts() const;

 private:
  std::vector<std::vector<Stop>> by_rank_;
  std::optional<Failure> breakage_;
};

}  // namespace rankcheck
