#pragma once

#include <set>

#include "harness/mutation/inject/op_operators.h"
#include "harness/record/change.h"

// What each kind of change does to an op that is no collective.
namespace rankcheck {

// Before the op runs.
void change_arguments(const Change& change, const OpArguments& arguments);

// After it has run. `arguments` are those that it was given.
void change_result(const Change& change, TappedOp& op, const OpArguments& arguments);

// The kinds that would do something to an op that has run.
std::set<Change::Kind> kinds_that_fit(TappedOp& op, const OpArguments& arguments);

}  // namespace rankcheck
