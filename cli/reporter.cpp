#include "cli/reporter.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <utility>

#include "harness/case/file.h"
#include "harness/report/console.h"
#include "harness/report/json_report.h"
#include "harness/report/table.h"
#include "harness/runner/interrupt.h"

namespace rankcheck {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool has_terminal() {
  return isatty(STDERR_FILENO) != 0;
}

}  // namespace

Reporter::Reporter(const Invocation& invocation) : invocation_(invocation) {
  const std::filesystem::path& out = invocation.settings.out;
  if (std::filesystem::exists(out) && !std::filesystem::is_directory(out)) {
    throw UsageError(fmt::format("--out: {} is a file; name a folder", out.string()));
  }
  const std::filesystem::path& json = invocation.json;
  if (std::filesystem::is_directory(json) || !std::filesystem::exists(json)) write_json();
  catch_interrupts();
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

void Reporter::add(SubjectResult result) {
  if (has_terminal()) std::cerr << kEraseLine;
  fmt::print("{}", describe(result));
  std::fflush(stdout);
  results_.push_back(std::move(result));
}

void Reporter::refuse(const std::string& message) {
  fmt::print(stderr, "rankcheck: {}\n", printable(message));
  refused_ = true;
}

void Reporter::write_json() const {
  if (invocation_.json.empty()) return;
  write_whole_file(invocation_.json,
                   readable_json(json_report(invocation_.settings.seed, invocation_.backend,
                                             results_, is_interrupted())));
}

ExitStatus Reporter::finish() {
  fmt::print("{}{}\n", is_interrupted() ? "Interrupted after " : "", tally_line(results_));
  std::fflush(stdout);
  write_json();
  const auto any = [&](Verdict verdict) {
    return std::ranges::count(results_, verdict, &SubjectResult::verdict) > 0;
  };
  if (is_interrupted()) return kInterrupted;
  if (refused_ || any(Verdict::error)) return kMisuse;
  if (any(Verdict::fail)) return kFindings;
  const bool doubt_fails = invocation_.settings.strict && any(Verdict::inconclusive);
  return any(Verdict::pass) && !doubt_fails ? kAllHold : kNothingChecked;
}

}  // namespace rankcheck
