#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/mutation/inject/mutant.h"
#include "harness/record/change.h"

// The face of harness/places/probes, which needs tensors.
namespace rankcheck {

// The code that is run: the subject, with these changes made.
struct Edited {
  Repair repair;
  std::optional<Mutant> mutant;  // It lies under the repair.
};

struct SeenSite {
  SourcePlace place;
  SourcePlace called_from;  // Of a collective: the subject's own line, if that is another.
  std::string op;           // As the dispatcher names it.
  std::string shown_op;     // A collective has the name that findings give it.
  int order = 0;            // In which the sites were first reached.
  int members = 0;          // Of a collective's group.
  bool is_collective = false;
  bool in_backward = false;
  bool in_autograd_class = false;  // In its forward.
  bool reads_stopped = false;      // What it reads has gradient behind it, but shows none.
  std::set<Change::Kind> fitting;  // The changes that would do something here.
};

// One op of a forward pass that gave numbers of its own.
struct Event {
  struct Operand {
    int position = 0;
    double digest = 0;
  };

  std::uint64_t site = 0;
  int step = 0;
  std::vector<int> sources;                     // The rank's earlier events whose results it read.
  std::vector<Operand> operands_with_gradient;  // On a mesh.
  std::optional<Array> value;                   // Unless it is too large.
  std::optional<Array> gradient;                // Of its result, if any arrived.
  bool depends_on_leaves = false;               // On one that takes gradient, through stops too.
};

struct RankEvents {
  std::vector<Event> events;
  // By step and name: the event that made a returned term, or last wrote to a leaf.
  std::map<std::pair<int, std::string>, int> makers;
  std::vector<Event> leaves;  // Only their steps and values.
};

struct RunTrace {
  std::map<int, RankEvents> ranks;
  std::map<std::uint64_t, SeenSite> sites;
};

// The plan whose runs have the changes.
Plan with_changes(Plan plan, const Edited& code);

// Of one run of the subject, as far as that gets.
RunTrace trace_run(const Plan& plan, const Edited& code, const Case& test_case);

}  // namespace rankcheck
