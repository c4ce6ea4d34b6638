#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rankcheck/declaration.h"

namespace rankcheck {

// Returns the subjects of a Python file or module. Throws UsageError.
using PythonLoader = std::function<std::vector<Subject>(const std::string& target)>;

// What the program needs of Python. All but `load` are empty in the native program.
struct PythonRuntime {
  PythonLoader load;
  std::function<int()> fork;
  std::function<void(const std::string& backend)> prepare_rank;
};

// For use from a program that goes on: prints nothing, and returns the JSON report. Throws
// UsageError.
std::string run_embedded(const std::vector<std::string>& arguments, const PythonRuntime& python);

// The whole program, given its arguments without its own name. Returns the exit status.
int run_command_line(const std::vector<std::string>& arguments, const PythonRuntime& python);

}  // namespace rankcheck
