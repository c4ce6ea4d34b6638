#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "python/native/runtime.h"

namespace rankcheck::python {

// One rank's share of Python's and NumPy's global random generators. All calls need the GIL.
//
// Their public ways to seed, save and restore cost more than most ops, and most subjects draw
// nothing. Until one does, the generators' memory is written directly.
class RandomState {
 public:
  using Words = std::vector<std::vector<std::uint32_t>>;  // Of each generator.

  void seed(std::uint32_t value);
  void save();
  void restore() const;

 private:
  std::uint32_t seed_ = 0;
  std::shared_ptr<const Words> seeded_;
  Handle saved_;  // Once the rank has drawn.
};

}  // namespace rankcheck::python
