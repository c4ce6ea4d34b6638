#include "cli/main.h"

#include <fmt/format.h>
#include <sched.h>
#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdint>
#include <map>
#include <random>
#include "cli/command.h"
#include "cli/config.h"
#include "cli/flags.h"
#include "cli/launched_shards.h"
#include "cli/publish.h"
#include "cli/selection.h"
#include "cli/targets.h"
#include "harness/base/interrupt.h"
#include "harness/report/table.h"
#include "harness/runner/check.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

using Flags = std::vector<std::string>;

struct Command {
  std::string name;
  std::string summary;
  std::string operands;
  std::string example;
  void (*add_flags)(CLI::App&, Invocation&);
  ExitStatus (*run)(const Invocation&);
  // The flags that have an effect in it. The others of `add_flags` are accepted, and not shown.
  std::vector<Flags> shown;
  bool can_shard = false;
};

const Flags kRanges{"world-sizes", "rows", "dims", "mesh", "dtypes"};
const Flags kSearch{"seed", "cases", "time", "autocast", "jobs", "shard", "exit-first"};
const Flags kJudging{"properties", "places", "timeout", "audit", "show-output",
                     "device",     "like",   "strict",  "out"};
const Flags kBackend{"backend", "share-gpus"};
const Flags kReports{"json", "junit", "html", "github"};

const std::vector<Command>& commands() {
  static const std::vector<Command> all{
      {"list",
       "List subjects, or with no target the families and built-ins",
       "TARGET",
       "my_loss.py",
       add_run_flags,
       run_list,
       {{"json"}}},
      {"check",
       "Hold subjects to their references on random cases",
       "TARGET",
       "my_loss.py::my_loss --world-sizes 2-4 --cases 1000",
       add_check_flags,
       run_check,
       {kRanges, kSearch, kJudging, kBackend, kReports, {"probe"}},
       true},
      {"replay",
       "Run saved cases again",
       "FILE",
       ".rankcheck/my_loss",
       add_replay_flags,
       run_replay,
       {kJudging, kBackend, kReports, {"target", "pdb", "rank"}}},
      {"shrink",
       "Shrink a failing case",
       "FILE",
       "case.json --target my_loss.py::my_loss",
       add_file_flags,
       run_shrink,
       {kRanges, kJudging, kBackend, kReports, {"target"}}},
      {"mutate",
       "Break subjects in small ways, and show which breaks a check notices",
       "TARGET",
       "my_loss.py --min-score 95%",
       add_mutate_flags,
       run_mutate,
       {kRanges,
        kSearch,
        kJudging,
        kReports,
        {"min-score", "only", "corpus", "stryker", "fixed-test", "locate"}},
       true},
      {"fuzz",
       "Run a guided campaign that remembers earlier ones",
       "TARGET",
       "my_loss.py --time 8h --corpus corpus --html night.html",
       add_fuzz_flags,
       run_fuzz,
       {kRanges, kSearch, kJudging, kBackend, kReports, {"corpus", "unguided"}},
       true},
      {"report",
       "Merge JSON reports, and write them in other forms",
       "REPORT",
       "shard-*.json --html night.html",
       add_report_flags,
       run_report,
       {kReports, {"strict", "stryker"}}},
      {"corpus stats",
       "Count the cases, and list the findings",
       "DIR",
       "corpus",
       add_report_flags,
       run_corpus_stats,
       {{"json"}}},
      {"corpus merge",
       "Add the other folders to the first",
       "DIR",
       "corpus shard-1 shard-2",
       add_report_flags,
       run_corpus_merge,
       {{"json"}}},
      {"corpus minimize",
       "Remove the cases that reach nothing of their own",
       "DIR",
       "corpus",
       add_file_flags,
       run_corpus_minimize,
       {{"json", "target", "jobs", "timeout", "properties", "show-output"}}},
      {"corpus accept",
       "Keep a known finding from failing campaigns",
       "FILE",
       "corpus/findings/my_loss/3fa9c1d2e4.json --reason \"upstream's\"",
       add_accept_flags,
       run_corpus_accept,
       {{"json", "reason"}}}};
  return all;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::map<CLI::App*, const Command*> add_commands(CLI::App& app, Invocation& invocation) {
  static const std::map<std::string, std::string> operand_help{
      {"TARGET",
       "A built-in's name or a glob, file.py, file.py::name, a module, or a shared library"},
      {"FILE", "A case file, or a folder of them"},
      {"REPORT", "What --json wrote"},
      {"DIR", "A campaign's folder"}};
  CLI::App* corpus = nullptr;
  std::map<CLI::App*, const Command*> parsers;
  for (const Command& command : commands()) {
    const std::size_t space = command.name.find(' ');
    if (space != std::string::npos && corpus == nullptr) {
      corpus = app.add_subcommand("corpus", "Look after a campaign's folder")
                   ->require_subcommand(1)
                   ->footer("Example: rankcheck corpus stats corpus");
    }
    CLI::App* parser =
        (space == std::string::npos ? &app : corpus)
            ->add_subcommand(command.name.substr(space + 1), command.summary)
            ->footer(fmt::format("Example: rankcheck {} {}", command.name, command.example));
    parser->add_option(command.operands, invocation.operands, operand_help.at(command.operands))
        ->required(command.operands != "TARGET")
        ->type_name("")
        ->take_all();
    command.add_flags(*parser, invocation);
    Flags shown;
    for (const Flags& flags : command.shown) shown.insert(shown.end(), flags.begin(), flags.end());
    show_only(*parser, shown);
    parsers[parser] = &command;
  }
  return parsers;
}

// The command line's parser, and the invocation that it fills.
class Parser {
 public:
  explicit Parser(const PythonRuntime& python)
      : app("Holds distributed losses and layers to a single-device reference.", "rankcheck") {
    constexpr std::uint64_t kShortSeeds = 1'000'000;
    invocation.python = python;
    invocation.settings = {
        .seed = std::random_device()() % kShortSeeds, .jobs = usable_cores(), .out = ".rankcheck"};
    app.set_version_flag("--version", "rankcheck " RANKCHECK_VERSION);
    app.require_subcommand(0, 1);
    app.option_defaults()->take_last();
    commands_ = add_commands(app, invocation);
  }

  Invocation invocation;
  CLI::App app;

  // Null if no command was named.
  [[nodiscard]] CLI::App* chosen() const {
    const auto found =
        std::ranges::find_if(commands_, [](const auto& each) { return each.first->parsed(); });
    return found == commands_.end() ? nullptr : found->first;
  }

  [[nodiscard]] std::string advice_on(const std::vector<std::string>& arguments) const {
    const CLI::App* parser = chosen();
    if (parser == nullptr) {
      return "Begin with a command: list, check, replay, shrink, mutate, fuzz, report or corpus.";
    }
    for (const std::string& word : arguments) {
      const std::string flag = word.substr(0, word.find('='));
      if (!flag.starts_with("--") || parser->get_option_no_throw(flag) != nullptr) continue;
      if (const std::string meant = nearest_flag(*parser, flag); !meant.empty()) {
        return fmt::format("For {}, write {}.", flag, meant);
      }
    }
    return "Add --help to see the flags.";
  }

  // Adds the project's defaults, and those that follow from other flags.
  const Command& complete(CLI::App& parser) {
    const Command& command = *commands_.at(&parser);
    Settings& settings = invocation.settings;
    const auto is_given = [&](const std::string& flag) {
      return parser.get_option_no_throw(flag) != nullptr && parser.count(flag) > 0;
    };
    const bool cases_typed = is_given("--cases");
    const bool time_typed = is_given("--time");
    const std::vector<std::string> targets = apply_project_defaults(app, parser);
    if (invocation.operands.empty()) invocation.operands = targets;
    // A project's count of cases is for its checks: it bounds no campaign, and no time that is
    // typed.
    const bool runs_on_time =
        command.run != run_mutate && (time_typed || (settings.time && !is_given("--cases")));
    if (!cases_typed && (command.run == run_fuzz || runs_on_time)) settings.cases = INT_MAX;
    invocation.command = command.name;
    invocation.jobs_are_given = is_given("--jobs");
    if (!invocation.jobs_are_given) settings.jobs = default_jobs(invocation.device, settings.jobs);
    protect_other_files(invocation.reports);
    return command;
  }

 private:
  std::map<CLI::App*, const Command*> commands_;
};

void share_with_launchers_processes(const std::vector<std::string>& arguments,
                                    Invocation& invocation) {
  const std::optional<Launch> launch = find_launch();
  if (!launch || invocation.backend != kSimulator || invocation.settings.shard.count > 1) return;
  // They meet once: after any hand-over to Python, and before imports whose times differ.
  const Targets targets(invocation.python);
  for (const std::string& target : invocation.operands) {
    if (targets.needs_python(target)) invocation.python.require(target);
  }
  LaunchedShards::meet(*launch, arguments, invocation);
}

int parse_and_run(const std::vector<std::string>& arguments, const PythonRuntime& python) {
  Parser parser(python);
  try {
    parser.app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return parser.app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}\n{}", error.what(), parser.advice_on(arguments)));
  }
  if (parser.chosen() == nullptr) {
    std::fputs(parser.app.help().c_str(), stderr);
    return kMisuse;
  }
  const Command& command = parser.complete(*parser.chosen());
  if (command.can_shard) share_with_launchers_processes(arguments, parser.invocation);
  return command.run(parser.invocation);
}

}  // namespace

Report check_in_process(const Subject& subject, const std::map<std::string, std::string>& flags,
                        const PythonRuntime& python) {
  Parser parser(python);
  CLI::App& check = *parser.app.get_subcommand("check");
  for (const auto& [flag, value] : flags) {
    CLI::Option* option = check.get_option_no_throw(flag);
    if (option == nullptr) {
      const std::string meant = nearest_flag(check, flag);
      throw UsageError(
          fmt::format("there is no flag {}{}", flag, meant.empty() ? "" : "; write " + meant));
    }
    try {
      give_flag(*option, {value});
    } catch (const CLI::Error& error) {
      throw UsageError(error.what());
    }
  }
  parser.invocation.quiet = true;
  parser.complete(check);
  return Selection(parser.invocation, subject).run_each(check_plan);
}

int run_command_line(const std::vector<std::string>& arguments, const PythonRuntime& python) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return parse_and_run(arguments, python);
  } catch (const UsageError& error) {
    complain(error.what());
    return kMisuse;
  } catch (const Interrupted&) {
    return kInterrupted;
  } catch (const std::filesystem::filesystem_error& error) {
    complain(fmt::format("{}: {}", error.path1().string(), error.code().message()));
    return kMisuse;
  } catch (const std::exception& error) {
    complain(std::string("a fault of the harness itself: ") + error.what());
    return kHarnessFault;
  }
}

}  // namespace rankcheck
