#pragma once

#include <string>

#include "harness/places/probes/trace.h"

namespace rankcheck {

struct ChangeInWords {
  std::string what;      // What is wrong at its site: a sentence.
  std::string done;      // Completes "With ..., the check passes".
  std::string to_write;  // A sentence on the call to use, or nothing.
};

// `sites` counts those that have the same change.
ChangeInWords in_words(const Change& change, const SeenSite& site, int sites, bool has_mesh);

}  // namespace rankcheck
