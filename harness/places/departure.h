#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/places/probes/trace.h"
#include "harness/record/failure.h"

// What the traces of runs say about where a failure starts.
namespace rankcheck {

inline constexpr std::size_t kMostSuspects = 3;

struct Suspect {
  std::uint64_t site = 0;
  std::string what;
};

struct Departure {
  RunTrace trace;                   // Of the failing case.
  std::vector<Suspect> suspects;    // The likeliest first.
  std::vector<std::uint64_t> path;  // The sites from the first of them to the wrong result.
  // Those whose results the ranks would have to reduce, to have the single device's.
  std::set<std::uint64_t> partial_sites;
};

// A case serves as a standard only if the code `holds` on it.
Departure find_departure(const Plan& plan, const Edited& code, const Case& test_case,
                         const Failure& failure, const std::function<bool(const Case&)>& holds);

// Code that runs in backward is the user's own.
std::vector<Suspect> suspects_in_backward(const std::map<std::uint64_t, SeenSite>& sites);

}  // namespace rankcheck
