#pragma once

#include <optional>

#include "harness/runner/pool.h"

// Explaining a failure takes hundreds of runs, which a case of a real training run's size cannot
// afford. Most faults show on a small case too.
namespace rankcheck {

bool has_many_steps(const Case& test_case);
// So large that one run takes a good part of a second.
bool is_of_real_size(const Plan& plan, const Case& test_case);

// Such a job, or one that proves to have a large model, is first judged with little effort.
Job hurried_if_large(const Plan& plan, Job job);
// Whether the reply to such a job is no verdict yet.
bool is_hasty_failure(const Job& job, const Reply& reply);

// Gives the job full effort, and a small case that fails in the same way if the subject's
// declaration has one, whatever the ranges. Returns that job's reply.
Reply settle_hasty_failure(Pool& pool, Job& job, Reply hasty);

}  // namespace rankcheck
