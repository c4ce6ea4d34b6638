#pragma once

#include <string>
#include "harness/record/failure.h"

namespace rankcheck {

// One or two sentences on what was seen.
std::string describe(const Failure& failure);

// What goes below those: a traceback, what the process printed, or the ranks' calls.
std::string detail_of(const Failure& failure);

// For a failure of the reference's own run. Completes "the reference ...".
std::string what_reference_does(const Failure& failure);

// "the gradient of image"
std::string describe(const QuantityKey& key);

// Completes "they differ in ...".
std::string describe(const RunsDiffer& difference);

// Complete "Rank 1 ...".
std::string what_it_does(const Crashed& crash);
std::string what_it_does(const Hung& hang);

}  // namespace rankcheck
