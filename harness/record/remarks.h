#pragma once

#include <optional>
#include <set>
#include <string>

namespace rankcheck {

// What runs show of the code's habits, beside its results.
struct Remarks {
  std::set<std::string> notes;
  std::set<std::string> late_imports;  // Installed modules that it loads only as it runs.
  bool depends_on_backend = false;     // It asks for the backend's name, or tags its messages.
  bool met_breakpoint = false;
  // With any of these, a run that lacked what it asks for is worthless.
  bool wants_stand_in = false;
  bool wants_own_process = false;
  bool owns_steps = false;
  std::optional<std::string> cannot_run;  // Why this machine cannot run it.

  void add(const Remarks& more) {
    notes.insert(more.notes.begin(), more.notes.end());
    late_imports.insert(more.late_imports.begin(), more.late_imports.end());
    depends_on_backend |= more.depends_on_backend;
    met_breakpoint |= more.met_breakpoint;
    wants_stand_in |= more.wants_stand_in;
    wants_own_process |= more.wants_own_process;
    owns_steps |= more.owns_steps;
    if (!cannot_run) cannot_run = more.cannot_run;
  }
};

}  // namespace rankcheck
