#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rankcheck/declaration.h"
#include "rankcheck/result.h"

namespace rankcheck {

using Seconds = std::chrono::duration<double>;

// Ranges that replace the defaults, within what a subject declares. Empty means the default.
struct Ranges {
  std::vector<int> world_sizes;
  std::vector<int> rows;
  std::map<std::string, Domain> dims;
  std::vector<Dtype> dtypes;
  std::optional<Dtype> autocast;
  std::map<std::string, Domain> mesh;  // The sizes of axes.
};

// One of `count` equal shares of the work.
struct Shard {
  int index = 0;
  int count = 1;

  [[nodiscard]] bool has(int item) const { return item % count == index; }
};

struct Settings {
  std::uint64_t seed = 0;
  int cases = 200;
  std::optional<Seconds> time;  // Ends the search early.
  Ranges ranges;
  std::set<std::string> properties;  // Empty means all.
  int jobs = 1;
  // For one rank's turn. Left as it is, it grows with the case's work.
  Seconds timeout{30};
  bool probe = false;
  bool strict = false;
  bool exit_first = false;    // End at the first finding.
  bool audit = false;         // Work out the whole tolerance even where a part of it is enough.
  bool show_output = false;   // Let what subjects print through.
  std::filesystem::path out;  // Where failing cases are kept. Empty keeps none.
  Shard shard;
  bool fixed_timeout = false;  // Hold a run to `timeout`, even at its default value.
  // "nccl" or "gloo": what that backend rejects or may hang on is a finding. See docs/backends.md.
  std::string like;
  bool finds_places = true;  // Look for a finding's guilty line, and for a repair.
  bool explains = true;  // If not, a finding has no cause, and keeps the case that it was found on.
};

// Searches for failing cases in forked workers, then explains and shrinks them. Throws
// UsageError if the declaration or the settings are wrong.
SubjectResult check(const Subject& subject, const Settings& settings = {});

// The result as the console shows it.
std::string describe(const SubjectResult& result);

}  // namespace rankcheck
