#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace rankcheck {

// [tool.rankcheck] of the nearest pyproject.toml, in the working folder or above.

// Gives a parsed command the flags that the user left out, and returns the table's targets. Keys
// are checked against the flags of all commands under `root`. Throws UsageError.
std::vector<std::string> apply_project_defaults(const CLI::App& root, CLI::App& command);

}  // namespace rankcheck
