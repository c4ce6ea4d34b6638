#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <memory>
#include <optional>
#include "cli/main.h"
#include "cli/output.h"
#include "rankcheck/check.h"

namespace rankcheck {

inline const std::string kSimulator = "sim";

class LaunchedShards;

struct ReportFiles {
  std::filesystem::path json;
  std::filesystem::path junit;
  std::filesystem::path html;
  std::filesystem::path stryker;
  bool github = false;
};

// A parsed command line.
struct Invocation {
  std::string command;
  std::vector<std::string> operands;  // Targets, or case files.
  std::string target;                 // --target
  Settings settings;
  ReportFiles reports;
  std::string backend = kSimulator;
  std::string device;  // Empty for the backend's own.
  bool share_gpus = false;
  PythonRuntime python;
  std::filesystem::path corpus;
  std::string only = "*";
  double min_score = 1;

  bool pdb = false;
  std::optional<int> rank;  // For the debugger.
  bool unguided = false;
  std::string reason;
  std::optional<bool> fixed_test;
  bool locates = false;
  bool jobs_are_given = false;
  bool quiet = false;                     // Nothing is printed.
  std::shared_ptr<LaunchedShards> peers;  // Set where a launcher's processes share the work.
};

// Each may throw UsageError.
ExitStatus run_list(const Invocation& invocation);
ExitStatus run_check(const Invocation& invocation);
ExitStatus run_replay(const Invocation& invocation);
ExitStatus run_shrink(const Invocation& invocation);
ExitStatus run_mutate(const Invocation& invocation);
ExitStatus run_fuzz(const Invocation& invocation);
ExitStatus run_report(const Invocation& invocation);
ExitStatus run_corpus_stats(const Invocation& invocation);
ExitStatus run_corpus_merge(const Invocation& invocation);
ExitStatus run_corpus_minimize(const Invocation& invocation);
ExitStatus run_corpus_accept(const Invocation& invocation);

}  // namespace rankcheck
