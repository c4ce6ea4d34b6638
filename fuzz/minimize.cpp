#include "fuzz/minimize.h"

#include <map>
#include <optional>
#include <set>
#include <utility>
#include "fuzz/round.h"
#include "harness/base/text.h"
#include "harness/case/shape.h"
#include "harness/plan/completion.h"
#include "harness/runner/pool.h"
#include "harness/search/cover.h"

namespace rankcheck {
namespace {

// The cases that the subject can run, each with the index of its file.
std::vector<std::pair<int, Case>> cases_within(const Plan& plan,
                                               const std::vector<CorpusFile>& files) {
  std::vector<std::pair<int, Case>> cases;
  for (int index = 0; index < std::ssize(files); ++index) {
    try {
      const Case test_case = completed(files[index].content.test_case, plan.declared);
      if (plan.declared.contains(test_case)) cases.emplace_back(index, test_case);
    } catch (const UsageError&) {
      continue;
    }
  }
  return cases;
}

}  // namespace

std::vector<std::filesystem::path> needless_files(const std::vector<Plan>& plans,
                                                  const Settings& settings,
                                                  const std::vector<CorpusFile>& files) {
  constexpr double kElementsLikeAnotherFile = 4096;
  Demands demands;
  std::vector<double> costs(files.size(), 1);
  std::set<int> passed;
  std::set<int> failed;
  for (const Plan& plan : plans) {
    const std::vector<std::pair<int, Case>> cases = cases_within(plan, files);
    const std::vector<Entry> no_entries;
    std::map<Feature, std::vector<int>> files_with;
    auto asked = cases.begin();
    auto answered = cases.begin();
    Pool(plan, settings, serve_rounds(plan, settings, no_entries, false))
        .run_in_order(
            [&] {
              return asked == cases.end() ? std::nullopt
                                          : std::optional(round_of_cases({asked++->second}));
            },
            [&](const Job&, const Reply& reply) {
              const auto& [index, test_case] = *answered++;
              costs[index] =
                  1 + (input_elements(plan.signature(), test_case) / kElementsLikeAnotherFile);
              for (const Sample& sample : round_in(reply).samples) {
                (sample.outcome.failure ? failed : passed).insert(index);
                for (const Feature feature : sample.features) files_with[feature].push_back(index);
              }
              return true;
            });
    for (auto& [feature, holders] : files_with) {
      if (is_worth_a_file(feature)) demands.push_back(std::move(holders));
    }
  }
  const std::vector<int> kept = greedy_cover(demands, costs);
  std::vector<std::filesystem::path> needless;
  for (const int index : passed) {
    if (!failed.contains(index) && !has_item(kept, index)) needless.push_back(files[index].path);
  }
  return needless;
}

}  // namespace rankcheck
