#include "harness/runner/learning.h"

#include <algorithm>

namespace rankcheck {

void learn(Habits& habits, const Remarks& remarks) {
  habits.notes.insert(remarks.notes.begin(), remarks.notes.end());
  habits.late_imports.insert(remarks.late_imports.begin(), remarks.late_imports.end());
  habits.depends_on_backend |= remarks.depends_on_backend;
  habits.has_breakpoint |= remarks.met_breakpoint;
  habits.needs.stand_in |= remarks.wants_stand_in;
  habits.needs.owns_steps |= remarks.owns_steps;
  if (remarks.wants_own_process) isolate_beyond(habits, Isolation::threads);
}

void isolate_beyond(Habits& habits, Isolation tried) {
  const Isolation next =
      tried == Isolation::threads ? Isolation::kept_processes : Isolation::new_processes;
  habits.needs.isolation = std::max(habits.needs.isolation, next);
}

bool suffices(const Needs& given, const Needs& needed) {
  return given.isolation >= needed.isolation && (given.stand_in || !needed.stand_in) &&
         (given.owns_steps || !needed.owns_steps);
}

std::set<std::string> notes_on(const Habits& habits) {
  std::set<std::string> notes = habits.notes;
  if (habits.needs.isolation == Isolation::kept_processes) {
    notes.insert("it may keep state in globals, so each rank had a process of its own");
  }
  if (habits.needs.isolation == Isolation::new_processes) {
    notes.insert(
        "one case changed the result of another, so each run had new processes. What one call "
        "leaves for the next is checked only over the steps of a class or a module input");
  }
  if (habits.needs.owns_steps) {
    notes.insert("it changes its own parameters, so rankcheck averaged nothing and took no step");
  }
  if (habits.has_breakpoint) notes.insert("it has a breakpoint, which stops only in replay");
  return notes;
}

}  // namespace rankcheck
