#include "cli/launched_shards.h"

#include <fmt/format.h>
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <thread>
#include <vector>
#include "harness/store/case_file.h"
#include "harness/cluster/launch.h"
#include "harness/base/heartbeat.h"
#include "harness/report/merge.h"
#include "harness/base/interrupt.h"

namespace rankcheck {
namespace {

std::filesystem::path part_path(const Settings& settings, int index) {
  return settings.out / "shards" / fmt::format("{}-of-{}.report", index, settings.shard.count);
}

}  // namespace

void take_launchers_shard(Invocation& invocation, bool jobs_are_given) {
  Settings& settings = invocation.settings;
  const std::optional<Launch> launch = find_launch();
  if (!launch || invocation.backend != kSimulator || settings.shard.count > 1) return;
  invocation.is_launchers_shard = true;
  settings.shard = {.index = launch->rank, .count = launch->size};
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / launch->local_size;
  if (!jobs_are_given) settings.jobs = std::clamp(share, 1, settings.jobs);
  std::filesystem::remove(part_path(settings, launch->rank));
}

std::optional<Json> hand_in(const Invocation& invocation, const Json& report, Seconds patience) {
  constexpr std::chrono::milliseconds kBetweenLooks{100};
  const Settings& settings = invocation.settings;
  if (settings.shard.index > 0) {
    write_whole_file(part_path(settings, settings.shard.index), readable_json(report));
    return std::nullopt;
  }
  const auto deadline = Heartbeat::Clock::now() + (is_interrupted() ? Seconds(5) : patience);
  std::vector<Json> reports{report};
  for (int index = 1; index < settings.shard.count; ++index) {
    const std::filesystem::path path = part_path(settings, index);
    while (!std::filesystem::exists(path) && Heartbeat::Clock::now() < deadline &&
           (!is_interrupted() || report["interrupted"] == true)) {
      std::this_thread::sleep_for(kBetweenLooks);
    }
    if (std::filesystem::exists(path)) {
      reports.push_back(read_report(path));
      std::filesystem::remove(path);
      continue;
    }
    fmt::print(
        stderr,
        "rankcheck: shard {} has not written {}; --out must be a folder that all machines share\n",
        index, path.string());
    reports.front()["interrupted"] = true;
  }
  return merge_reports(reports);
}

}  // namespace rankcheck
