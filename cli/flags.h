#pragma once

#include <CLI/CLI.hpp>
#include "cli/command.h"

namespace rankcheck {

// Each adds flags that write into the invocation.

void add_check_flags(CLI::App& app, Invocation& invocation);
void add_report_flags(CLI::App& app, Invocation& invocation);
void add_run_flags(CLI::App& app, Invocation& invocation);   // With the reports'.
void add_file_flags(CLI::App& app, Invocation& invocation);  // These five include the run's.
void add_replay_flags(CLI::App& app, Invocation& invocation);
void add_mutate_flags(CLI::App& app, Invocation& invocation);
void add_fuzz_flags(CLI::App& app, Invocation& invocation);
void add_accept_flags(CLI::App& app, Invocation& invocation);

// Leaves out of --help the flags that are not among these. They are still accepted, so that one set
// of flags can be given to several commands.
void show_only(CLI::App& app, const std::vector<std::string>& flags);

// The flag that was probably meant by one that the command lacks. Empty if none is close.
std::string nearest_flag(const CLI::App& app, const std::string& typed);

// Sets a flag as if it were typed with each of these values.
void give_flag(CLI::Option& option, const std::vector<std::string>& values);

}  // namespace rankcheck
