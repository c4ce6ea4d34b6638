#pragma once

#include "rankcheck/case.h"
#include "rankcheck/signature.h"

// Changes to a case. Those to its sizes leave the values of the remaining rows as they were.
namespace rankcheck {

// Also drops the mixed precision or autocast that the new dtype cannot have.
void set_dtype(Case& test_case, Dtype dtype);

// Each rank keeps its first rows, and is given new ones if it needs more. `rows` may be shorter
// than the step's, which drops the last ranks, or longer, which adds some.
void resize_shards(Case& test_case, int step, const std::vector<int>& rows);

void set_gaussian_values(Case& test_case);

void remove_rank(Case& test_case, int rank);

// Along `dp`, new positions get as many rows as the largest shard.
void set_axis(Case& test_case, const std::string& axis, int size);
// The same rows and tensors, on one rank.
Case on_one_rank(Case test_case);

// The rows of one rank, as a world of its own.
Case shard_alone(const Case& test_case, int rank);

// Crops listed numbers to the sizes that `after` has. Those that cannot be are drawn anew.
void refit(const Signature& signature, const Case& before, Case& after);

}  // namespace rankcheck
