#include "cli/main.h"

#include <fmt/format.h>
#include <sched.h>
#include <algorithm>
#include <climits>
#include <cstdint>
#include <map>
#include <random>
#include "cli/command.h"
#include "cli/config.h"
#include "cli/flags.h"
#include "cli/launched_shards.h"
#include "harness/report/table.h"
#include "harness/base/interrupt.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

struct Command {
  std::string name;
  std::string summary;
  std::string operands;
  std::string example;
  void (*add_flags)(CLI::App&, Invocation&);
  ExitStatus (*run)(const Invocation&);
  bool can_shard = false;
};

const std::vector<Command>& commands() {
  static const std::vector<Command> all{
      {"list", "List subjects, or with no target the families and built-ins", "TARGET",
       "my_loss.py", add_run_flags, run_list},
      {"check", "Hold subjects to their references on random cases", "TARGET",
       "my_loss.py::my_loss --world-sizes 2-4 --cases 1000", add_run_flags, run_check, true},
      {"replay", "Run saved cases again", "FILE", ".rankcheck/my_loss", add_file_flags, run_replay},
      {"shrink", "Shrink a failing case", "FILE", "case.json --target my_loss.py::my_loss",
       add_file_flags, run_shrink},
      {"mutate", "Break subjects in small ways, and show which breaks a check notices", "TARGET",
       "my_loss.py --min-score 95%", add_mutate_flags, run_mutate, true},
      {"fuzz", "Run a guided campaign that remembers earlier ones", "TARGET",
       "my_loss.py --time 8h --corpus corpus --html night.html", add_fuzz_flags, run_fuzz, true},
      {"report", "Merge JSON reports, and write them in other forms", "REPORT",
       "shard-*.json --html night.html", add_report_flags, run_report},
      {"corpus stats", "Count the cases, and list the findings", "DIR", "corpus", add_report_flags,
       run_corpus_stats},
      {"corpus merge", "Add the other folders to the first", "DIR", "corpus shard-1 shard-2",
       add_report_flags, run_corpus_merge},
      {"corpus minimize", "Remove the cases that reach nothing of their own", "DIR", "corpus",
       add_file_flags, run_corpus_minimize},
      {"corpus accept", "Keep a known finding from failing campaigns", "FILE",
       "corpus/findings/my_loss/3fa9c1d2e4.json --reason \"upstream's\"", add_accept_flags,
       run_corpus_accept}};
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
    parsers[parser] = &command;
  }
  return parsers;
}

int parse_and_run(const std::vector<std::string>& arguments, Invocation invocation) {
  constexpr std::uint64_t kShortSeeds = 1'000'000;
  Settings& settings = invocation.settings;
  settings = {
      .seed = std::random_device()() % kShortSeeds, .jobs = usable_cores(), .out = ".rankcheck"};
  CLI::App app("Holds distributed losses and layers to a single-device reference.", "rankcheck");
  app.set_version_flag("--version", "rankcheck " RANKCHECK_VERSION);
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App* parser, const CLI::Error& error) {
    return fmt::format(
        "rankcheck: {}\n{}\n", error.what(),
        parser->get_subcommands().empty()
            ? "Begin with a command: list, check, replay, shrink, mutate, fuzz, report or corpus."
            : "Add --help to see the flags.");
  });
  app.option_defaults()->take_last();
  const std::map<CLI::App*, const Command*> parsers = add_commands(app, invocation);
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& error) {
    if (invocation.take_report) throw UsageError(error.what());
    return app.exit(error) == 0 ? kAllHold : kMisuse;
  }
  const auto chosen =
      std::ranges::find_if(parsers, [](const auto& each) { return each.first->parsed(); });
  if (chosen == parsers.end()) {
    fmt::print(stderr, "{}", app.help());
    return kMisuse;
  }
  const auto& [parser, command] = *chosen;
  const auto is_given = [&](const std::string& flag) {
    return parser->get_option_no_throw(flag) != nullptr && parser->count(flag) > 0;
  };
  const bool cases_typed = is_given("--cases");
  const bool time_typed = is_given("--time");
  const std::vector<std::string> targets = apply_project_defaults(app, *parser);
  if (invocation.operands.empty()) invocation.operands = targets;
  // A project's count of cases is for its checks: it bounds no campaign, and no time that is typed.
  const bool runs_on_time =
      command->run != run_mutate && (time_typed || (settings.time && !is_given("--cases")));
  if (!cases_typed && (command->run == run_fuzz || runs_on_time)) settings.cases = INT_MAX;
  if (command->can_shard && !invocation.take_report)
    take_launchers_shard(invocation, is_given("--jobs"));
  return command->run(invocation);
}

}  // namespace

std::string run_embedded(const std::vector<std::string>& arguments, const PythonRuntime& python) {
  std::string text;
  parse_and_run(arguments, {.python = python, .take_report = [&](const Json& report) {
                              text = readable_json(report);
                            }});
  return text;
}

int run_command_line(const std::vector<std::string>& arguments, const PythonRuntime& python) {
  try {
    return parse_and_run(arguments, {.python = python});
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
