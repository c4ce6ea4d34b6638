#pragma once

#include <CLI/CLI.hpp>
#include "cli/command.h"

namespace rankcheck {

// Each adds flags that write into the invocation.
void add_report_flags(CLI::App& app, Invocation& invocation);
void add_run_flags(CLI::App& app, Invocation& invocation);   // With the reports'.
void add_file_flags(CLI::App& app, Invocation& invocation);  // These three include the run's.
void add_mutate_flags(CLI::App& app, Invocation& invocation);
void add_fuzz_flags(CLI::App& app, Invocation& invocation);
void add_accept_flags(CLI::App& app, Invocation& invocation);

}  // namespace rankcheck
