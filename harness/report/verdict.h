#pragma once

#include <string>
#include "rankcheck/result.h"

namespace rankcheck {

// The one place where verdicts are given. A run and a merge of its shards both end here.

// Sets the verdict, its reason and the remarks that follow from the tallies. It may be called again
// once more has been added.
void conclude(SubjectResult& result);

// From pass, through inconclusive and fail, to error. Of two that are as bad, the first.
Ruling worse_of(const Ruling& one, const Ruling& other);

// `problem` completes "the reference ...".
Ruling blaming_reference(const Tallies& tallies, const std::string& problem);

bool is_mostly_discarded(const SubjectResult& result);
bool is_accepted(const Finding& finding);

}  // namespace rankcheck
