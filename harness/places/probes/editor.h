#pragma once

#include <memory>
#include <set>

#include "harness/calls/instrument.h"
#include "harness/record/change.h"

namespace rankcheck {

// Makes the changes on one rank. It refers to them.
std::unique_ptr<RankInstrument> make_editor(const Repair& repair);

// The kinds of change that would do something to it.
std::set<Change::Kind> kinds_that_fit(const Call& call);

}  // namespace rankcheck
