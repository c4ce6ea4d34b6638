#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "rankcheck/case.h"
#include "rankcheck/verdict.h"

namespace rankcheck {

struct Ruling {
  Verdict verdict = Verdict::pass;
  std::string reason;
};

// What a verdict follows from, beside a result's findings and coverage. The tallies of a run's
// shards add up to those of the same work in one run.
struct Tallies {
  // What was asked.
  std::string run;        // Equal in all shards of one run, and in no other.
  bool searched = false;  // The cases were generated, and so stand for all that the subject claims.
  bool strict = false;
  bool wants_several_ranks = false;

  bool is_own_reference = false;
  std::set<std::string> chosen_properties;
  std::vector<std::string> scale_patterns;
  std::vector<std::string> input_names;
  double min_score = 1;
  std::string only_mutants = "*";

  // What the cases showed.
  bool counted = false;  // False where no search began, and in reports that hold no tallies.
  bool conclusive_on_several_ranks = false;
  bool communicated = false;

  std::set<std::string> tensors;
  std::map<std::string, int> discards;      // By what the reference did.
  std::map<Dtype, std::string> unmeasured;  // What it did in the noisy runs.
  // By property: the cases on which it was tried and could not be judged, and one reason.
  std::map<std::string, int> unjudged;
  std::map<std::string, std::string> unjudged_because;

  // More of what was asked.
  std::vector<std::string> replicated_patterns;
  std::set<std::string> wanted_axes;  // Those that some case of the ranges has above 1.

  // The verdict is no better than this, whatever is added: misuse, or work that was left undone.
  std::optional<Ruling> bound;
  // The notes and warnings that follow from the rest, and so are made anew after a merge.
  std::set<std::string> derived_remarks;
};

}  // namespace rankcheck
