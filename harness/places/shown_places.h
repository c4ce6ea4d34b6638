#pragma once

#include <vector>

#include "harness/record/failure.h"
#include "rankcheck/result.h"

// Places that take no experiment.
namespace rankcheck {

// Those that a failure of the run shows by itself: an exception's frames, or the calls at fault.
std::vector<Place> places_of_run(const Failure& failure);

// Adds it, unless its file is not known or the list has its line already.
void add_place(std::vector<Place>& places, const SourcePlace& where, const std::string& what);

// Fills in each one's source, where its file can be read.
void add_source(std::vector<Place>& places);

}  // namespace rankcheck
