#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>
#include "harness/report/report.h"
#include "rankcheck/declaration.h"

namespace rankcheck {

// A subject as a target declares it.
struct Declared {
  Subject subject;
  std::string problem;  // If it is set, the subject has only its name and place.
};

// What the program needs of Python. The native program has only `require`.
struct PythonRuntime {
  // Returns only in a process that has Python. Another is replaced by one, which starts the command
  // anew. It is told what needs Python.
  std::function<void(const std::string&)> require = [](const std::string&) {};
  // Imports a file or a module. Throws UsageError.
  std::function<std::vector<Declared>(const std::string& target)> load;
  std::function<int()> fork;
  std::function<void()> prepare_rank;
};

// `check`, for a program that goes on. The flags are by their long names, with "true" for a switch.
// Prints nothing. Throws UsageError.
Report check_in_process(const Subject& subject, const std::map<std::string, std::string>& flags,
                        const PythonRuntime& python);

// The whole program, given its arguments without its own name. Returns the exit status.
int run_command_line(const std::vector<std::string>& arguments, const PythonRuntime& python);

}  // namespace rankcheck
