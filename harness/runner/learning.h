#pragma once

#include "harness/plan/habits.h"
#include "harness/record/remarks.h"

// How a subject's needs grow. They never shrink.
namespace rankcheck {

void learn(Habits& habits, const Remarks& remarks);

// After its runs were seen to affect each other at `tried`, which is not new_processes.
void isolate_beyond(Habits& habits, Isolation tried);

bool suffices(const Needs& given, const Needs& needed);

// What a report says of them.
std::set<std::string> notes_on(const Habits& habits);

}  // namespace rankcheck
