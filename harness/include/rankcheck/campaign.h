#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rankcheck {

// How far the fuzzing of one subject had got.
struct Milestone {
  double seconds = 0;  // Since the whole campaign began.
  int cases = 0;
  int features = 0;
  int corpus = 0;
  std::int64_t worker_bytes = 0;  // The largest resident set of a worker since the last milestone.
};

// A finding, as against earlier campaigns.
struct FindingHistory {
  bool is_new = true;
  std::string first_seen;        // In UTC, as 2026-01-31T04:05:06Z.
  std::string accepted_because;  // If set, it does not fail the run.

  int hits = 1;  // The cases that showed it in this campaign.
};

// A finding of an earlier campaign, whose case now holds.
struct FixedFinding {
  std::string property;
  std::string cause;
  std::string first_seen;
  std::string case_file;
};

struct CampaignResult {
  std::vector<Milestone> progress;
  std::vector<FixedFinding> fixed;
};

}  // namespace rankcheck
