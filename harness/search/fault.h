#pragma once

#include <string>
#include "harness/record/failure.h"
#include "rankcheck/case.h"

namespace rankcheck {

// What tells one fault from another.

// All that a failure shows by itself, without the sizes of its case. Corpora keep it as a finding's
// `signature`, so it must never change.
std::string fingerprint_of(const Failure& failure);

// What tells apart failures of the run that have one fingerprint: an exception's line and message,
// or the calls that are stuck. Sizes, dtypes and line numbers are left out, so that it outlasts
// shrinking, and edits elsewhere in the file.
std::string origin_of(const Failure& failure);

// For two failures of the same code, where lines can be compared too.
bool has_same_origin(const Failure& one, const Failure& other);

// Whether `larger` has everything unusual that `smaller` has: as many ranks, uneven shards, a dtype
// as low, and so on. Sizes that are all tiny count as equal.
bool has_traits_of(const Case& larger, const Case& smaller);

// Of two shrunk findings. With one signature, they differ only if each needs what the other does
// not.
bool is_same_fault(const std::string& signature, const Case& smallest,
                   const std::string& other_signature, const Case& other_smallest);

}  // namespace rankcheck
