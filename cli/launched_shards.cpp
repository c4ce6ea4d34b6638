#include "cli/launched_shards.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <numeric>
#include <random>
#include <sstream>
#include <thread>
#include "harness/base/files.h"
#include "harness/base/interrupt.h"
#include "harness/base/random.h"
#include "harness/report/json_report.h"
#include "harness/report/merge.h"
#include "harness/report/read_report.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

const fs::path kRoster = "roster";

// Whether it came true in time.
bool wait_until(const std::function<bool()>& condition, Seconds patience) {
  constexpr std::chrono::milliseconds kBetweenLooks{50};
  // After an interrupt, the others need only the time to write what they have.
  constexpr Seconds kOnceInterrupted{5};
  using Clock = std::chrono::steady_clock;
  auto deadline = Clock::now() + patience;
  while (!condition()) {
    if (is_interrupted()) deadline = std::min(deadline, Clock::now() + kOnceInterrupted);
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(kBetweenLooks);
  }
  return true;
}

std::vector<std::string> words_in(const fs::path& path) {
  std::istringstream text(read_whole_file(path));
  return {std::istream_iterator<std::string>(text), {}};
}

fs::path sign_of_life(const fs::path& folder, int index) {
  return folder / fmt::format("{}.here", index);
}

// A roster is the seed, and then each process's token. These two return an empty one if they give
// up. A process shows that it is alive by changing its file.
std::vector<std::string> call_the_roll(const fs::path& folder, int count,
                                       std::vector<std::string> roster, Seconds patience) {
  roster.resize(count + 1);
  std::vector<std::vector<std::string>> first_seen(count);
  for (int index = 1; index < count; ++index)
    first_seen[index] = words_in(sign_of_life(folder, index));
  const auto all_are_here = [&] {
    for (int index = 1; index < count; ++index) {
      const std::vector<std::string> now = words_in(sign_of_life(folder, index));
      if (!now.empty() && now != first_seen[index]) roster[index + 1] = now.front();
    }
    return std::ranges::none_of(roster, &std::string::empty);
  };
  if (!wait_until(all_are_here, patience)) return {};
  write_whole_file(folder / kRoster, fmt::format("{}", fmt::join(roster, " ")));
  return roster;
}

std::vector<std::string> answer_the_roll(const fs::path& folder, int index,
                                         const std::string& token, Seconds patience) {
  std::vector<std::string> roster;
  int beats = 0;
  const auto is_listed = [&] {
    write_whole_file(sign_of_life(folder, index), fmt::format("{} {}", token, ++beats));
    roster = words_in(folder / kRoster);
    return index + 1 < std::ssize(roster) && roster[index + 1] == token;
  };
  if (!wait_until(is_listed, patience)) roster.clear();
  fs::remove(sign_of_life(folder, index));
  return roster;
}

}  // namespace

void LaunchedShards::meet(const Launch& launch, const std::vector<std::string>& arguments,
                          Invocation& invocation) {
  // The processes of a real job may start far apart, and a shared folder is slow to show changes.
  const Seconds patience(launch.names_a_job ? 30 : 5);
  Settings& settings = invocation.settings;
  const std::uint64_t command = Random(launch.size).at(fmt::format("{}", arguments)).next();
  const fs::path folder = fs::absolute(settings.out) / "shards" / fmt::format("{:016x}", command);
  std::random_device random;
  const std::string token = fmt::format("{:08x}{:08x}", random(), random());
  const std::vector<std::string> roster =
      launch.rank == 0
          ? call_the_roll(folder, launch.size, {std::to_string(settings.seed), token}, patience)
          : answer_the_roll(folder, launch.rank, token, patience);
  if (roster.empty()) {
    complain(fmt::format(
        "the environment makes this rank {} of {}, but not all of them came to {} within {:g} s. "
        "So "
        "this process does all of the work alone",
        launch.rank, launch.size, (settings.out / "shards").string(), patience.count()));
    return;
  }
  settings.seed = std::stoull(roster.front());
  settings.shard = {.index = launch.rank, .count = launch.size};
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / launch.local_size;
  if (!invocation.jobs_are_given) settings.jobs = std::clamp(share, 1, settings.jobs);
  invocation.peers = std::make_shared<LaunchedShards>(
      folder, settings.shard, std::vector(roster.begin() + 1, roster.end()));
}

LaunchedShards::LaunchedShards(fs::path folder, Shard shard, std::vector<std::string> tokens)
    : folder_(std::move(folder)), shard_(shard), tokens_(std::move(tokens)) {}

LaunchedShards::~LaunchedShards() {
  std::error_code ignored;
  for (int index = 1; leads() && index < shard_.count; ++index)
    fs::remove(report_path(index), ignored);
}

fs::path LaunchedShards::report_path(int index) const {
  return folder_ / (tokens_.at(index) + ".report");
}

// Shares are about equal, so another that takes twice as long as this one is probably lost.
Seconds LaunchedShards::patience() const {
  constexpr Seconds kLeast{300};
  return kLeast + (std::chrono::steady_clock::now() - started_);
}

void LaunchedShards::hand_in(const Report& report) const {
  const fs::path path = report_path(shard_.index);
  write_whole_file(path, readable_json(json_report(report)));
  if (report.status() != kAllHold) wait_until([&] { return !fs::exists(path); }, 2 * patience());
}

Report LaunchedShards::collect(const Report& own) const {
  std::vector<int> awaited(shard_.count - 1);
  std::iota(awaited.begin(), awaited.end(), 1);
  std::vector<Report> reports{own};
  wait_until(
      [&] {
        return std::ranges::all_of(awaited,
                                   [&](int index) { return fs::exists(report_path(index)); });
      },
      patience());
  for (const int index : awaited) {
    if (fs::exists(report_path(index))) {
      reports.push_back(read_report(report_path(index)));
    } else {
      complain(fmt::format("shard {} has not written {}", index, report_path(index).string()));
    }
  }
  Report merged = merge_reports(reports);
  merged.interrupted = merged.interrupted || is_interrupted();
  return merged;
}

}  // namespace rankcheck
