#include "harness/report/report.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <set>

namespace rankcheck {
namespace {

std::vector<std::int64_t> missing_by_run(const std::vector<ShardMark>& shards) {
  std::map<std::pair<std::string, int>, std::set<int>> present;
  for (const ShardMark& shard : shards) present[{shard.run, shard.count}].insert(shard.index);
  std::vector<std::int64_t> missing;
  for (const auto& [run, indices] : present) {
    if (std::ssize(indices) < run.second) missing.push_back(run.second - std::ssize(indices));
  }
  return missing;
}

}  // namespace

std::int64_t Report::missing_shards() const {
  const std::vector<std::int64_t> missing = missing_by_run(shards);
  return std::accumulate(missing.begin(), missing.end(), std::int64_t{0});
}

int Report::partial_runs() const {
  return static_cast<int>(missing_by_run(shards).size());
}

std::string label_for(const std::string& target, const std::string& name) {
  const std::filesystem::path file = target;
  return target.empty() ? name
                        : (file.is_absolute() ? proximate(file).string() : target) + "::" + name;
}

void tell_apart(std::vector<SubjectResult>& subjects) {
  std::map<std::string, int> counts;
  for (const SubjectResult& each : subjects) ++counts[each.name];
  for (SubjectResult& each : subjects) {
    if (counts[each.name] > 1 && each.label.empty()) each.label = label_for(each.target, each.name);
  }
}

ExitStatus Report::status() const {
  const auto any = [&](Verdict verdict) {
    return std::ranges::count(subjects, verdict, &SubjectResult::verdict) > 0;
  };
  if (interrupted) return kInterrupted;
  if (any(Verdict::error) || !refusals.empty()) return kMisuse;
  if (any(Verdict::fail)) return kFindings;
  const bool lacks_shards = is_merged && missing_shards() > 0;
  return subjects.empty() || lacks_shards || any(Verdict::inconclusive) ? kNothingChecked
                                                                        : kAllHold;
}

}  // namespace rankcheck
