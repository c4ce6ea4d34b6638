#include "cli/main.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <span>

#include <filesystem>
#include "rankcheck/errors.h"

namespace {

// Replaces this process with the same command under Python, where the package is an extension.
[[noreturn]] void hand_over_to_python([[maybe_unused]] std::span<char*> arguments,
                                      const std::string& target) {
#ifdef RANKCHECK_PYTHON
  std::string python = RANKCHECK_PYTHON;
  std::string flag = "-c";
  std::string script =
      "import sys; sys.path.insert(0, sys.argv.pop(1)); from rankcheck.__main__ import main; "
      "main()";
  std::string path = std::filesystem::canonical("/proc/self/exe").parent_path() / "../lib/python";
  std::vector<char*> command{python.data(), flag.data(), script.data(), path.data()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);
  execv(python.c_str(), command.data());
  throw rankcheck::UsageError(fmt::format("{} needs {}: {}", target, python, std::strerror(errno)));
#else
  throw rankcheck::UsageError(
      fmt::format("{} needs Python, and this build has none; configure it with "
                  "-DRANKCHECK_PYTHON_SUBJECTS=ON",
                  target));
#endif
}

}  // namespace

int main(int count, char** words) {
  const std::span<char*> arguments = std::span(words, count).subspan(1);
  const auto require = [&](const std::string& needer) { hand_over_to_python(arguments, needer); };
  return rankcheck::run_command_line({arguments.begin(), arguments.end()}, {.require = require});
}
