#include "harness/mutation/screening.h"

#include <algorithm>
#include <climits>
#include <optional>

#include "harness/case/precision.h"
#include "harness/oracle/quantity.h"
#include "harness/search/generator.h"

namespace rankcheck {
namespace {

constexpr int kWideWorld = 16;
// See "Equivalent mutants" in docs/mutation.md.
constexpr int kLeastWideCases = 250;

// An eighth of the least tolerance, so no property could tell the two apart. In 16 bits, that
// would be more than a fault needs.
double allowed_share(const Case& test_case) {
  constexpr double kRoundoffs = 16;
  const Dtype dtype = computing_dtype(test_case);
  return is_half(dtype) ? 0 : kRoundoffs * precision_of(dtype).roundoff;
}

bool overwrites_an_input(const Run& run) {
  return std::ranges::any_of(run.ranks, [](const RankRecord& rank) {
    return std::ranges::any_of(rank.steps,
                               [](const StepRecord& step) { return !step.changed_inputs.empty(); });
  });
}

// Empty for a run that only a whole judgement can speak about.
std::optional<Quantities> results_of(const Plan& plan, const Case& test_case, const Batch& batch,
                                     const Run& run) {
  if (run.failure || overwrites_an_input(run)) return std::nullopt;
  return reduce_subject(plan, test_case, batch, run, Quantities());
}

bool are_alike(const Quantities& own, const Quantities& mutated, double share) {
  return std::ranges::equal(own.all, mutated.all, [&](const Quantity& a, const Quantity& b) {
    return a.key == b.key && same_shape(a.value, b.value) &&
           max_difference(a.value->data, b.value->data) <= share * a.size;
  });
}

}  // namespace

Space wide_space(const Plan& plan) {
  Space wide = plan.declared;
  if (!plan.subject.declaration.world_sizes.empty() || !wide.axes.empty()) return wide;
  wide.usual_ranks = INT_MAX;
  while (wide.world_sizes.back() < std::max(kWideWorld, plan.space.world_sizes.back())) {
    wide.world_sizes.push_back(wide.world_sizes.back() + 1);
  }
  return wide;
}

int wide_cases(const Settings& settings) {
  return std::max(kLeastWideCases, settings.cases);
}

Case wide_case(const Space& wide, const Settings& settings, int index) {
  return generate_case(wide, ~settings.seed, index);
}

std::vector<Screening> screen(const Plan& plan, const Settings& settings,
                              const std::vector<Mutant>& mutants, const std::vector<int>& cases) {
  Plan whole = plan;
  whole.subject.declaration.skip.clear();
  const Space wide = wide_space(plan);
  std::vector<Screening> screenings(mutants.size());
  for (const int index : cases) {
    const Case test_case = wide_case(wide, settings, index);
    const Batch batch = prepare_batch(plan, test_case);
    const auto own = results_of(whole, test_case, batch, run_subject(plan, test_case, batch));
    for (std::size_t i = 0; i < mutants.size(); ++i) {
      Injection injection(mutants[i]);
      const Run run = run_subject(plan, test_case, batch, injection.options());
      if (!injection.took_effect()) continue;
      const auto mutated = results_of(whole, test_case, batch, run);
      if (own && mutated && are_alike(*own, *mutated, allowed_share(test_case))) {
        ++screenings[i].alike;
      } else {
        screenings[i].differing.push_back(index);
      }
    }
  }
  return screenings;
}

}  // namespace rankcheck
