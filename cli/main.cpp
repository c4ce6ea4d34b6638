#include "cli/main.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <CLI/CLI.hpp>

#include <climits>
#include <random>

#include "cli/command.h"
#include "cli/flag_values.h"
#include "harness/case/limits.h"
#include "harness/case/names.h"
#include "harness/report/table.h"
#include "harness/runner/interrupt.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

constexpr int kMostJobs = 1024;

struct Command {
  std::string name;
  std::string summary;
  std::string operands;
  std::string example;
  ExitStatus (*run)(const Invocation&);
};

const std::vector<Command>& commands() {
  static const std::vector<Command> all{
      {"list", "List subjects, or with no target the families and built-ins", "TARGET",
       "rankcheck list my_loss.py", run_list},
      {"check", "Hold subjects to their references on random cases", "TARGET",
       "rankcheck check my_loss.py::my_loss --world-sizes 2-4 --cases 1000", run_check},
      {"replay", "Run saved cases again", "FILE", "rankcheck replay .rankcheck/my_loss",
       run_replay},
      {"shrink", "Shrink a failing case", "FILE",
       "rankcheck shrink case.json --target my_loss.py::my_loss", run_shrink}};
  return all;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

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
      ->allow_extra_args(false);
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
  add_flag_with_text(app, "--dtypes", "float64,bf16", "Dtypes (default: all four)",
                     [&](Text text) { ranges.dtypes = parse_dtypes(text); });
  add_flag_with_text(app, "--autocast", "bf16", "Run float32 cases' forward pass under autocast",
                     [&](Text text) {
                       ranges.autocast = parse_dtype(text);
                       if (ranges.autocast <= Dtype::float32) {
                         throw UsageError("write bfloat16 or float16");
                       }
                     });
}

void add_flags(CLI::App& app, Invocation& invocation) {
  using Text = const std::string&;
  Settings& settings = invocation.settings;
  app.add_option("--seed", settings.seed, "Default: a new one, which is printed")
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_option("--cases", settings.cases, "Cases for each subject (default 200)")
      ->check(CLI::Range(1, INT_MAX).description(""));
  add_flag_with_text(app, "--time", "90s",
                     "Time for all subjects together; alone, it lifts the default of --cases",
                     [&](Text text) { settings.time = parse_duration(text); });
  add_range_flags(app, settings.ranges);
  add_flag_with_text(app, "--properties", "value,gradient", "Judge only these",
                     [&](Text text) { settings.properties = parse_properties(text); });
  app.add_option("--backend", invocation.backend, "What carries the ranks' calls (default sim)")
      ->type_name("sim|mpi|gloo|nccl");
  app.add_option("--device", invocation.device, "Where tensors live (default cpu)")
      ->type_name("cpu|cuda");
  app.add_flag("--share-gpus", invocation.share_gpus, "Let several NCCL ranks use one GPU");
  app.add_option("-j,--jobs", settings.jobs, "Worker processes (default: the cores)")
      ->check(CLI::Range(1, kMostJobs).description(""));
  add_flag_with_text(app, "--timeout", "30s", "After this long, one run of a case is a hang",
                     [&](Text text) { settings.timeout = parse_duration(text); });
  app.add_flag("--probe", settings.probe, "Also try what a subject does not claim");
  app.add_flag("--strict", settings.strict, "Warnings fail too");
  app.add_flag("--audit", settings.audit, "Work out every case's whole tolerance (slow)");
  app.add_flag("-s,--show-output", settings.show_output, "Show what subjects print");
  app.add_option("--out", settings.out, "Folder for failing cases (default .rankcheck)")
      ->type_name("DIR");
  app.add_option("--json", invocation.json, "Write a report")->type_name("FILE");
}

int parse_and_run(const std::vector<std::string>& arguments, const PythonRuntime& python) {
  constexpr std::uint64_t kShortSeeds = 1'000'000;
  Invocation invocation{.settings = {.seed = std::random_device()() % kShortSeeds,
                                     .jobs = usable_cores(),
                                     .out = ".rankcheck"},
                        .python = python};
  CLI::App app("Holds distributed losses and layers to a single-device reference.", "rankcheck");
  app.set_version_flag("--version", "rankcheck " RANKCHECK_VERSION);
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App* parser, const CLI::Error& error) {
    return fmt::format("rankcheck: {}\n{}\n", error.what(),
                       parser->get_subcommands().empty()
                           ? "Begin with a command: list, check, replay or shrink."
                           : "Add --help to see the flags.");
  });
  app.option_defaults()->take_last();
  for (const Command& command : commands()) {
    CLI::App& parser =
        *app.add_subcommand(command.name, command.summary)->footer("Example: " + command.example);
    const bool takes_files = command.operands == "FILE";
    parser
        .add_option(command.operands, invocation.operands,
                    takes_files ? "A case file, or a folder of them"
                                : "A built-in's name or a glob, file.py, file.py::name, a module, "
                                  "or a shared library")
        ->required(takes_files)
        ->type_name("")
        ->take_all();
    if (takes_files) {
      parser.add_option("--target", invocation.target, "Default: the subject that the file names");
    }
    add_flags(parser, invocation);
  }
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kAllHold : kMisuse;
  }
  for (const Command& command : commands()) {
    const CLI::App& parser = *app.get_subcommand(command.name);
    if (!parser.parsed()) continue;
    if (invocation.settings.time && parser.count("--cases") == 0) {
      invocation.settings.cases = INT_MAX;
    }
    return command.run(invocation);
  }
  fmt::print(stderr, "{}", app.help());
  return kMisuse;
}

}  // namespace

int run_command_line(const std::vector<std::string>& arguments, const PythonRuntime& python) {
  try {
    return parse_and_run(arguments, python);
  } catch (const UsageError& error) {
    fmt::print(stderr, "rankcheck: {}\n", printable(error.what()));
    return kMisuse;
  } catch (const Interrupted&) {
    return kInterrupted;
  } catch (const std::exception& error) {
    fmt::print(stderr, "rankcheck: a fault of the harness itself: {}\n", error.what());
    return kHarnessFault;
  }
}

}  // namespace rankcheck
