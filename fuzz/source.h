#pragma once

#include <cstdint>
#include <memory>
#include <vector>
#include "fuzz/features.h"

namespace rankcheck {

struct Entry {
  Case test_case;
  Features features;
};

// Where a worker's cases come from. Calls alternate: a case, and then what it did.
class Source {
 public:
  virtual ~Source() = default;
  virtual Case next() = 0;
  virtual void tell(const Features& features) = 0;
};

bool has_libfuzzer();

// Varies the entries, which must outlive it. With libFuzzer, there can be one in a process, and it
// must last as long as that.
std::unique_ptr<Source> make_source(const Space& space, const std::vector<Entry>& entries,
                                    std::uint64_t seed, bool guided);

}  // namespace rankcheck
