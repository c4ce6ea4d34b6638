#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/main.h"
#include "rankcheck/check.h"

namespace rankcheck {

// As pytest's.
enum ExitStatus : std::uint8_t {
  kAllHold = 0,
  kFindings = 1,
  kInterrupted = 2,
  kHarnessFault = 3,
  kMisuse = 4,
  kNothingChecked = 5,
};

inline const std::string kSimulator = "sim";

// A parsed command line.
struct Invocation {
  std::vector<std::string> operands;  // Targets, or case files.
  std::string target;                 // --target
  Settings settings;
  std::filesystem::path json;
  std::string backend = kSimulator;
  std::string device;  // Empty for the backend's own.
  bool share_gpus = false;
  PythonRuntime python;
};

// Each may throw UsageError.
ExitStatus run_list(const Invocation& invocation);
ExitStatus run_check(const Invocation& invocation);
ExitStatus run_replay(const Invocation& invocation);
ExitStatus run_shrink(const Invocation& invocation);

}  // namespace rankcheck
