#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <optional>
#include "cli/main.h"
#include "harness/case/json.h"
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

struct ReportFiles {
  std::filesystem::path json;
  std::filesystem::path junit;
  std::filesystem::path html;
  std::filesystem::path stryker;
  bool github = false;
};

// A parsed command line.
struct Invocation {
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

  bool unguided = false;
  std::string reason;
  bool is_launchers_shard = false;
  // If set, it gets the report, with each subject's console text, and nothing is printed.
  std::function<void(const Json&)> take_report;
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
