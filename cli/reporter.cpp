#include "cli/reporter.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <utility>

#include "cli/launched_shards.h"
#include "harness/store/case_file.h"
#include "harness/report/console.h"
#include "harness/report/json_report.h"
#include "harness/report/table.h"
#include "harness/base/interrupt.h"

namespace rankcheck {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool has_terminal() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

Reporter::Reporter(const Invocation& invocation) : invocation_(invocation), publisher_(invocation) {
  const std::filesystem::path& out = invocation.settings.out;
  if (std::filesystem::exists(out) && !std::filesystem::is_directory(out)) {
    throw UsageError(fmt::format("--out: {} is a file; name a folder", out.string()));
  }
}

Progress Reporter::progress_of(const std::string& subject) {
  if (!has_terminal()) return [](const std::string&, double) {};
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
  if (!invocation_.take_report) fmt::print("{}", printable(text));
  std::fflush(stdout);
}

void Reporter::add(SubjectResult result) {
  say(describe(result));
  results_.push_back(std::move(result));
}

void Reporter::refuse(const std::string& message) {
  fmt::print(stderr, "rankcheck: {}\n", printable(message));
  refused_ = true;
}

ExitStatus Reporter::finish() {
  constexpr Seconds kLeastPatience{300};
  std::optional<Json> report =
      json_report(invocation_.settings.seed, invocation_.backend, results_, is_interrupted());
  if (const Shard& shard = invocation_.settings.shard; shard.count > 1)
    (*report)["shards"].push_back({{"index", shard.index}, {"count", shard.count}});
  if (invocation_.take_report) {
    Json with_text = *report;
    for (std::size_t i = 0; i < results_.size(); ++i)
      with_text["subjects"][i]["text"] = describe(results_[i]);
    invocation_.take_report(with_text);
  }
  if (invocation_.is_launchers_shard) {
    report = hand_in(invocation_, *report, kLeastPatience + (Heartbeat::Clock::now() - started_));
    // A launcher ends all of its processes as soon as one fails.
    if (!report) return refused_ ? kMisuse : kAllHold;
    fmt::print("All {} shards together:\n", invocation_.settings.shard.count);
    print_problems(*report);
  }
  const ExitStatus status = publisher_.publish(*report);
  return refused_ && status != kInterrupted ? kMisuse : status;
}

}  // namespace rankcheck
