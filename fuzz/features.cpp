#include "fuzz/features.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string_view>
#include "fuzz/trace/trace.h"
#include "harness/base/random.h"
#include "harness/case/shape.h"
#include "harness/oracle/judging.h"

namespace rankcheck {
namespace {

// A feature's remainder, modulo 4.
enum class Sort : std::uint8_t { place = 0, fleeting = 1, trait = 2 };

class Collector {
 public:
  template <typename... Parts>
  void add(Sort sort, std::string_view kind, const Parts&... parts) {
    Random stream = Random(0).at(kind);
    ((stream = stream.at(parts)), ...);
    features_.push_back(((stream.next() % (kFeatureCount / 4)) * 4) + static_cast<Feature>(sort));
  }

  Features sorted() && {
    std::ranges::sort(features_);
    features_.erase(std::ranges::unique(features_).begin(), features_.end());
    return std::move(features_);
  }

 private:
  Features features_;
};

std::uint64_t magnitude(std::int64_t size) {
  return std::bit_width(static_cast<std::uint64_t>(size));
}

void add_traits(const Case& test_case, Collector& features) {
  const auto number = [](auto value) { return static_cast<std::uint64_t>(value); };
  features.add(Sort::trait, "ranks", number(test_case.world_size()));
  for (const auto& [axis, size] : test_case.axis_sizes) {
    features.add(Sort::trait, "axis", axis, number(size), number(test_case.world_size() > size));
  }
  features.add(Sort::trait, "dtype", number(test_case.dtype), number(test_case.mixed_precision));
  features.add(Sort::trait, "shards", number(is_uneven(test_case)),
               number(has_empty_rank(test_case)), number(test_case.groups() > 1));
  if (test_case.nodes() > 1)
    features.add(Sort::trait, "nodes", number(test_case.ranks_per_node() > 1));
  features.add(Sort::trait, "steps", test_case.steps.size());
  features.add(Sort::trait, "upstream", number(test_case.upstream_layout));
  features.add(Sort::fleeting, "rows", magnitude(most_rows(test_case)));
  for (const auto& [name, size] : test_case.dims)
    features.add(Sort::fleeting, "dim", name, magnitude(size));
  for (const auto& [name, values] : test_case.inputs) {
    features.add(Sort::trait, "layout", number(values.layout));
    features.add(Sort::trait, "recipe", number(values.recipe));
  }
}

// A fault that is still within rounding shows as an error that creeps up on its tolerance.
void add_closeness(Trial& trial, Collector& features) {
  constexpr int kFarBelow = -4;
  const auto dtype = static_cast<std::uint64_t>(trial.test_case.dtype);
  features.add(Sort::fleeting, "noisy runs", dtype, magnitude(trial.tolerance().noisy_runs()));
  for (const Comparison& each : trial.comparisons()) {
    const double share = each.error / trial.tolerance().of(*each.expected);
    if (!std::isnormal(share) || std::ilogb(share) < kFarBelow) continue;
    features.add(Sort::fleeting, "closeness", dtype,
                 static_cast<std::uint64_t>(each.expected->key.kind),
                 static_cast<std::uint64_t>(std::ilogb(share) - kFarBelow));
  }
}

}  // namespace

Observation observe(const Plan& plan, const Case& test_case, const Question& question) {
  Trace trace;
  Trial trial(plan, test_case, question.effort);
  trial.run_subject_under(trace.instrument());
  Observation seen{.outcome = judge_case(trial, question).outcome};
  if (seen.outcome.failure || seen.outcome.discarded_because) return seen;
  Collector features;
  add_traits(test_case, features);
  if (trial.has_compared()) add_closeness(trial, features);
  // The path tells apart cases that take the same branches in different combinations.
  std::uint64_t path = 0;
  for (const std::uint64_t place : trace.places()) {
    features.add(Sort::place, "place", place);
    path += Random(place).next();
  }
  features.add(Sort::fleeting, "path", path);
  for (const std::uint64_t event : trace.events()) features.add(Sort::fleeting, "event", event);
  seen.features = std::move(features).sorted();
  return seen;
}

}  // namespace rankcheck
