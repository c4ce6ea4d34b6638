#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "harness/taps/tap.h"
#include "rankcheck/source_place.h"

namespace rankcheck {

// Where a subject makes an op: the same in every case, and on every rank.
struct Site {
  std::uint64_t key = 0;
  bool in_backward = false;
  SourcePlace place;
  // Set for C++ that is under no CallSite. Not every build knows its place, so this names it.
  std::optional<std::string> function;
};

// There the gradient is its backward's business.
bool in_forward_of_autograd_class();

// Finds the sites of one rank's ops.
class SiteFinder {
 public:
  // Without `describes` it leaves out the place and the function, which are slow to find.
  explicit SiteFinder(bool describes) : describes_(describes) {}

  // Empty for an op that is not the subject's own, such as DDP's.
  [[nodiscard]] std::optional<Site> find(const TappedOp& op) const;

  // Call it after each collective. PyTorch's own backward pass of one has none of the subject's
  // code on the stack, and is then placed here.
  void remember(const Site& collective);

 private:
  [[nodiscard]] std::optional<Site> in_cpp(const TappedOp& op) const;
  [[nodiscard]] std::optional<Site> in_host(bool collective) const;

  bool describes_;
  std::vector<std::pair<std::uint64_t, Site>> by_next_node_;
};

}  // namespace rankcheck
