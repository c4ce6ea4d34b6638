#pragma once

#include <optional>

#include "harness/oracle/trial.h"

// Reads the mask of a contrastive loss from its gradient on a basis. See docs/families.md.
namespace rankcheck {

// The case with a basis vector of its own for each row, and every option at its simplest. Empty if
// the signature has no embeddings, or their dim cannot be made wide enough.
std::optional<Case> basis_case(const Plan& plan, const Case& test_case);

// Pairs that attract, repel or are ignored where they should not.
int count_wrong_signs(const PairMap& map);

// From a trial on a basis case: the pair of inputs on which the subject's map is most wrong. Empty
// if the maps agree.
std::optional<PairMap> wrong_pair_map(Trial& on_basis);

}  // namespace rankcheck
