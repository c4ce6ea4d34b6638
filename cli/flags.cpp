#include "cli/flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <climits>
#include <functional>
#include <numeric>
#include <string>
#include <vector>
#include "cli/flag_values.h"
#include "harness/base/text.h"
#include "harness/case/limits.h"
#include "harness/case/names.h"
#include "harness/case/precision.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

constexpr int kMostJobs = 1024;

// A flag whose text `take` reads. Given several times, its values are joined by commas.
CLI::Option* add_flag_with_text(CLI::App& app, const std::string& flag, const std::string& type,
                                const std::string& help,
                                const std::function<void(const std::string&)>& take) {
  const auto take_all = [flag, take](const std::vector<std::string>& texts) {
    try {
      take(fmt::format("{}", fmt::join(texts, ",")));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}: {}", flag, error.what()));
    }
  };
  return app.add_option_function<std::vector<std::string>>(flag, take_all, help)
      ->type_name(type)
      ->option_text(type)
      ->allow_extra_args(false);
}

// CLI11 would read 010 as octal.
const CLI::Validator kDecimal(
    [](std::string& text) {
      const std::size_t first = text.find_first_not_of(" +");
      const auto is_digit = [&](std::size_t at) {
        return at < text.size() && std::isdigit(text[at]) != 0;
      };
      while (is_digit(first) && text[first] == '0' && is_digit(first + 1)) text.erase(first, 1);
      return std::string();
    },
    "");

std::size_t edit_distance(const std::string& from, const std::string& to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

void add_range_flags(CLI::App& app, Ranges& ranges) {
  using Text = const std::string&;
  add_flag_with_text(
      app, "--world-sizes", "2,3,5-8", "Numbers of ranks (default 1-8)",
      [&](Text text) { ranges.world_sizes = parse_numbers(text, 1, limits::kWorldSize); });
  add_flag_with_text(app, "--rows", "1-8", "Rows on each rank",
                     [&](Text text) { ranges.rows = parse_numbers(text, 0, limits::kTotalRows); });
  add_flag_with_text(app, "--dims", "d=16", "Sizes of named dims",
                     [&](Text text) { ranges.dims = parse_dims(text); });
  add_flag_with_text(app, "--mesh", "dp=2,tp=1-4", "Sizes of mesh axes",
                     [&](Text text) { ranges.mesh = parse_mesh(text); });
  add_flag_with_text(app, "--dtypes", "float64,bf16", "Dtypes (default: all four)",
                     [&](Text text) { ranges.dtypes = parse_dtypes(text); });
  add_flag_with_text(app, "--autocast", "bf16", "Run float32 cases' forward pass under autocast",
                     [&](Text text) {
                       ranges.autocast = parse_dtype(text);
                       if (!is_half(*ranges.autocast)) {
                         throw UsageError("write bfloat16 or float16");
                       }
                     });
}

}  // namespace

void add_run_flags(CLI::App& app, Invocation& invocation) {
  using Text = const std::string&;
  Settings& settings = invocation.settings;
  app.add_option("--seed", settings.seed, "Default: a new one, which is printed")
      ->transform(kDecimal)
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_option("--cases", settings.cases, "Cases for each subject (default 200)")
      ->transform(kDecimal)
      ->check(CLI::Range(1, INT_MAX).description(""));
  add_flag_with_text(app, "--time", "90s",
                     "Time for all subjects together; alone, it lifts the default of --cases",
                     [&](Text text) { settings.time = parse_duration(text); });
  add_range_flags(app, settings.ranges);
  add_flag_with_text(app, "--properties", "value,gradient", "Judge only these",
                     [&](Text text) { settings.properties = parse_properties(text); });
  app.add_option("--backend", invocation.backend, "What carries the ranks' calls (default sim)")
      ->type_name("sim|mpi|gloo|nccl");
  app.add_option("--like", settings.like,
                 "Answer to this backend's name, and hold calls to its rules")
      ->type_name("nccl|gloo");
  app.add_option("--device", invocation.device, "Where tensors live (default cpu)")
      ->type_name("cpu|cuda");
  app.add_flag("--share-gpus", invocation.share_gpus, "Let several NCCL ranks use one GPU");
  app.add_option("-j,--jobs", settings.jobs, "Worker processes (default: the cores, or 1 on a GPU)")
      ->transform(kDecimal)
      ->check(CLI::Range(1, kMostJobs).description(""));
  add_flag_with_text(app, "--timeout", "30s",
                     "After this long, a run is a hang (default: by the case's work)",
                     [&](Text text) {
                       settings.timeout = parse_duration(text);
                       settings.fixed_timeout = true;
                     });
  app.add_flag("--probe", settings.probe, "Also try what a subject does not claim");
  add_flag_with_text(app, "--shard", "2/8", "Do this share of the work",
                     [&](Text text) { settings.shard = parse_shard(text); });
  app.add_flag("-x,--exit-first", settings.exit_first, "End at the first failure");
  app.add_flag_function(
      "--places,!--no-places", [&](std::int64_t count) { settings.finds_places = count > 0; },
      "Look for the guilty line and a repair (default: yes)");
  app.add_flag("--audit", settings.audit, "Work out every case's whole tolerance (slow)");
  app.add_flag("-s,--show-output", settings.show_output, "Show what subjects print");
  add_report_flags(app, invocation);
}

void add_check_flags(CLI::App& app, Invocation& invocation) {
  app.add_flag_function(
      "--explain,!--no-explain",
      [&](std::int64_t count) { invocation.settings.explains = count > 0; },
      "Find a failure's cause, and shrink it (default: yes)");
  add_run_flags(app, invocation);
}

void add_report_flags(CLI::App& app, Invocation& invocation) {
  ReportFiles& files = invocation.reports;
  app.add_flag("--strict", invocation.settings.strict, "Warnings fail too");
  app.add_option("--out", invocation.settings.out, "Folder for failing cases (default .rankcheck)")
      ->type_name("DIR");
  app.add_option("--json", files.json, "Write a report as JSON")->type_name("FILE");
  app.add_option("--junit", files.junit, "As JUnit XML")->type_name("FILE");
  app.add_option("--html", files.html, "As one page")->type_name("FILE");
  app.add_option("--stryker", files.stryker, "The mutants, in Stryker's schema")->type_name("FILE");
  app.add_flag("--github", files.github, "Write a job summary and annotations");
}

void show_only(CLI::App& app, const std::vector<std::string>& flags) {
  for (CLI::Option* option : app.get_options()) {
    const std::vector<std::string>& names = option->get_lnames();
    if (!names.empty() && names.front() != "help" && !has_item(flags, names.front()))
      option->group("");
  }
}

std::string nearest_flag(const CLI::App& app, const std::string& typed) {
  constexpr std::size_t kMostEdits = 2;
  constexpr std::size_t kShortestPrefix = 5;
  std::string nearest;
  std::size_t least = kMostEdits + 1;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      const std::string flag = "--" + name;
      const bool is_prefix = typed.size() >= kShortestPrefix && flag.starts_with(typed);
      const std::size_t distance = is_prefix ? 1 : edit_distance(lower_case(typed), flag);
      if (distance < least) std::tie(least, nearest) = std::pair(distance, flag);
    }
  }
  return nearest;
}

void give_flag(CLI::Option& option, const std::vector<std::string>& values) {
  for (const std::string& value : values) option.add_result(value);
  option.run_callback();
}

void add_file_flags(CLI::App& app, Invocation& invocation) {
  app.add_option("--target", invocation.target, "Default: the subject that the file names");
  add_run_flags(app, invocation);
}

void add_replay_flags(CLI::App& app, Invocation& invocation) {
  app.add_flag("--pdb", invocation.pdb, "Stop in Python's debugger where the case goes wrong");
  app.add_option("--rank", invocation.rank, "Stop on this rank alone")
      ->transform(kDecimal)
      ->check(CLI::NonNegativeNumber.description(""));
  add_file_flags(app, invocation);
}

void add_mutate_flags(CLI::App& app, Invocation& invocation) {
  add_flag_with_text(app, "--min-score", "95%", "Survivors fail only below this share of kills",
                     [&](const std::string& text) { invocation.min_score = parse_score(text); });
  app.add_flag_function(
      "--fixed-test,!--no-fixed-test",
      [&](std::int64_t count) { invocation.fixed_test = count > 0; },
      "Also try mutants on one fixed case (default: with --json)");
  app.add_flag("--locate", invocation.locates, "Measure how often a finding names a mutant's line");
  app.add_option("--only", invocation.only, "Only the mutants whose ids match")->type_name("GLOB");
  app.add_option("--corpus", invocation.corpus, "For the killing cases (default OUT/killers)")
      ->type_name("DIR");
  add_run_flags(app, invocation);
}

void add_fuzz_flags(CLI::App& app, Invocation& invocation) {
  app.add_option("--corpus", invocation.corpus, "The campaign's folder (default OUT/corpus)")
      ->type_name("DIR");
  app.add_flag("--unguided", invocation.unguided, "Search as a build without libFuzzer does");
  add_run_flags(app, invocation);
}

void add_accept_flags(CLI::App& app, Invocation& invocation) {
  app.add_option("--reason", invocation.reason, "Why it should not fail a campaign");
  add_report_flags(app, invocation);
}

}  // namespace rankcheck
