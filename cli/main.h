#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rankcheck/declaration.h"

namespace rankcheck {

// Returns the subjects of a Python file or module. Throws UsageError.
using PythonLoader = std::function<std::vector<Subject>(const std::string& target)>;

// The whole program, given its arguments without its own name. Returns the exit status.
int run_command_line(const std::vector<std::string>& arguments, const PythonLoader& load_python);

}  // namespace rankcheck
