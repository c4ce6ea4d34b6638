#include "cli/reporter.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <utility>

#include "cli/launched_shards.h"
#include "cli/run_name.h"
#include "harness/base/interrupt.h"
#include "harness/report/console.h"
#include "harness/report/json_report.h"
#include "harness/report/table.h"
#include "harness/store/case_file.h"
#include "harness/store/target.h"

namespace rankcheck {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool has_terminal() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

Reporter::Reporter(const Invocation& invocation, const std::vector<Subject>& subjects)
    : invocation_(invocation),
      publisher_(invocation),
      run_(name_of_run(invocation, subjects)),
      report_{.seed = invocation.settings.seed, .backend = invocation.backend} {
  if (const Shard& shard = invocation.settings.shard; shard.count > 1) {
    report_.shards.push_back({.index = shard.index, .count = shard.count, .run = run_});
  }
  std::map<std::string, std::set<std::string>> targets;
  for (const Subject& subject : subjects) targets[subject.name].insert(subject.target);
  for (const Subject& subject : subjects) {
    if (targets[subject.name].size() == 1) continue;
    labels_[{portable_target(subject.target), subject.name}] =
        label_for(subject.target, subject.name);
  }
  const std::filesystem::path& out = invocation.settings.out;
  if (std::filesystem::exists(out) && !std::filesystem::is_directory(out)) {
    throw UsageError(fmt::format("--out: {} is a file; name a folder", out.string()));
  }
}

Progress Reporter::progress_of(const std::string& subject) {
  if (!has_terminal()) {
    return [subject](const std::string& activity, double) {
      if (activity == kLargeCaseDiffers) complain(subject + ": " + activity);
    };
  }
  constexpr std::size_t kLongestName = 30;
  namespace option = indicators::option;
  const auto bar = std::make_shared<indicators::ProgressBar>(
      option::BarWidth{24}, option::PrefixText{printable(subject.substr(0, kLongestName)) + " "},
      option::Stream{std::cerr});
  return [bar, shown = std::pair<std::string, int>("", -1)](const std::string& activity,
                                                            double done) mutable {
    // At 100 the bar would keep its line.
    const std::pair now(activity, std::min(99, static_cast<int>(100 * done)));
    if (std::exchange(shown, now) == now) return;
    bar->set_option(option::PostfixText{activity});
    bar->set_progress(now.second);
  };
}

void Reporter::say(const std::string& text) const {
  if (has_terminal()) std::cerr << kEraseLine;
  if (!invocation_.quiet) rankcheck::say(text);
}

void Reporter::add(SubjectResult result) {
  result.tallies.run = run_;
  if (const auto label = labels_.find({result.target, result.name}); label != labels_.end()) {
    result.label = label->second;
  }
  say(describe(result));
  report_.subjects.push_back(std::move(result));
}

void Reporter::refuse(const std::string& message) {
  complain(message);
  report_.refusals.push_back(message);
}

Report Reporter::finish() {
  report_.interrupted = is_interrupted();
  if (invocation_.peers && !invocation_.peers->leads()) {
    invocation_.peers->hand_in(report_);
    return report_;
  }
  if (invocation_.peers) {
    report_ = invocation_.peers->collect(report_);
    say(fmt::format("All {} shards together:\n", invocation_.settings.shard.count));
    print_problems(report_);
  }
  publisher_.publish(report_);
  return report_;
}

}  // namespace rankcheck
