#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <utility>
#include "rankcheck/array.h"
#include "rankcheck/campaign.h"
#include "rankcheck/case.h"
#include "rankcheck/internal/tallies.h"
#include "rankcheck/mutation.h"
#include "rankcheck/source_place.h"
#include "rankcheck/verdict.h"

namespace rankcheck {

// The numbers behind a failure. Parts that are too large to read are left empty.
struct Exhibit {
  std::vector<int> rows;  // For each rank, in the failing step.
  NamedArrays inputs;     // Those that are split over ranks.
  std::string label;      // What `expected` and `got` are.
  bool by_row = false;    // They are split over ranks too.
  Array expected;
  Array got;
  // On a mesh, a table of what each rank holds. The first line has the headings.
  std::vector<std::vector<std::string>> pieces;
};

// dL/dlogit for each pair of rows: negative attracts, positive repels, zero is ignored.
struct PairMap {
  std::string row_input;
  std::string column_input;
  std::vector<int> row_shards;
  std::vector<int> column_shards;
  Array expected;
  Array got;
};

// The last calls of one rank, at the moment when the ranks could not go on.
struct RankTrace {
  struct Call {
    int ordinal = 0;  // From 1.
    std::string text;
    bool stuck = false;
  };
  bool finished = false;
  std::vector<Call> calls;
};

// A line that a finding points to.
struct Place {
  std::string file;
  int line = 0;
  std::string what;  // What was seen there.
  int first_line = 0;
  std::vector<std::string> source;  // The lines around it, from `first_line`.
};

struct Finding {
  std::string property;
  std::string cause;
  std::string tensor;
  std::string factor;
  std::string message;
  std::string detail;  // A traceback, or the ranks' calls.
  Case smallest;
  Case original;
  int cases_to_find = 0;  // 0 for a case that came from a file.
  double seconds_to_find = 0;
  std::string case_file;
  std::string only_on_backend;  // Set if the case holds on the simulator.
  std::optional<Exhibit> exhibit;
  std::optional<PairMap> pair_map;
  std::vector<RankTrace> trace;
  std::string signature;                  // Findings with different ones are different faults.
  std::string script;                     // Python that shows the fault with PyTorch alone.
  std::string script_file;                // Where that is saved.
  std::optional<FindingHistory> history;  // In a campaign.
  std::string no_script_because;          // Completes "There is no script, since ...".
  std::string origin;         // Tells apart failures of the run that have one signature.
  std::string text;           // Only for one that was read from a report: as its run showed it.
  std::string like;           // The backend that its run was told to be like, if any.
  std::string axis;           // The one mesh axis that it needs, if there is one.
  std::vector<Place> places;  // The likeliest first.
  std::vector<Place> path;    // From the first place to the wrong result.
  std::string repair;         // A change with which the check has passed.
  bool may_shrink_further = false;  // Shrinking was turned off, or ran out of time or tries.
};

struct Tally {
  int cases = 0;
  int inconclusive = 0;
  int discarded = 0;
};

struct Coverage {
  std::map<Dtype, Tally> dtypes;
  std::set<int> world_sizes;
  std::map<std::pair<int, Dtype>, int> cases_by_world_size_and_dtype;
  std::map<std::string, int> properties;  // The number of cases that each one judged.
  std::vector<std::string> not_tried;
  // The most in any case that was judged. All are 0 in a report that does not say.
  int most_rows_on_a_rank = 0;
  int most_rows = 0;
  int most_steps = 0;
  std::map<std::string, std::set<int>> axis_sizes;  // On a mesh.

  [[nodiscard]] Tally total() const;
};

// How a subject fared on something that it does not claim.
struct Probe {
  std::string claim;
  bool holds = false;
  std::string detail;
};

struct SubjectResult {
  std::string name;
  Verdict verdict = Verdict::inconclusive;
  std::string reason;  // For `error` and `inconclusive`.
  std::string reference;
  int cases = 0;
  int replayed = 0;  // Saved cases that ran before the generated ones.
  double seconds = 0;
  std::vector<Finding> findings;
  std::set<std::string> warnings;
  std::set<std::string> notes;
  std::vector<std::string> skipped;
  Coverage coverage;
  std::vector<Probe> probes;
  SourcePlace place;  // Of the subject's declaration.
  std::optional<MutationResult> mutation;
  std::optional<CampaignResult> campaign;
  std::string target;  // Its file, relative to its project if it has one. Empty for a built-in.
  std::string label;   // Set where another subject of the run has its name: "file.py::name".
  // For warnings that are one problem at several places, that problem.
  std::map<std::string, std::string> warning_topics;
  Tallies tallies;
};

}  // namespace rankcheck
