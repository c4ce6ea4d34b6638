#pragma once

#include <cstdint>
#include <vector>
#include "fuzz/source.h"
#include "harness/runner/job.h"

namespace rankcheck {

// One job of a campaign: as many cases as fit in a moment.

struct Sample {
  Case test_case;
  Outcome outcome;
  Features features;  // Of a varied case, only if one of them is new to its worker.
};

struct Round {
  std::vector<Sample> samples;
  std::int64_t worker_bytes = 0;
};

Job round_of_cases(const std::vector<Case>& cases);
Job round_of_search(std::uint64_t seed, Seconds duration, int most_cases);

// Whether its cases are new, and not given.
bool is_search(const Job& job);

// If the worker died, it holds the case that killed it. Throws what rethrow_problem does.
Round round_in(const Reply& reply);

// Each worker varies the entries as they were when it was forked.
BatchServer serve_rounds(const Plan& plan, const Settings& settings,
                         const std::vector<Entry>& entries, bool guided);

}  // namespace rankcheck
